#include "golden/golden.hpp"

#include "core/profiles/in_out.hpp"
#include "fuzz/kill_matrix.hpp"
#include "golden/intermediates.hpp"
#include "properties/judge.hpp"

namespace mambacheck {
namespace {

void add_results(const reference::Expectation& expectation, Golden& golden) {
  const Contract& contract = expectation.contract;
  Archive& archive = golden.archive;
  for (const reference::ExpectedTensor& expected : expectation.tensors) {
    const reference::Limits limits(expected, contract, expected.spec.type(contract));
    std::vector<double> truth, allowed;
    for (Index i = 0; i < std::ssize(expected.truth); ++i) {
      truth.push_back(expected.truth[i].hi);
      allowed.push_back(limits.allowed(i) +
                        0x1p-53 * limits.magnitude(i));  // the stored truth is rounded too
    }
    const std::string& name = expected.spec.name;
    archive.tensors.emplace(name, Tensor(DType::f64, expected.spec.shape(), truth));
    archive.tensors.emplace(name + kAllowedErrorSuffix,
                            Tensor(DType::f64, expected.spec.shape(), allowed));
    golden.layout.push_back(expected.spec);
  }
}

}  // namespace

Golden make_golden(const Case& problem, Path path, const Contract& contract,
                   reference::Method method, Metadata metadata, GoldenContents contents) {
  Golden golden{archive_of(problem, path, contract, std::move(metadata)), {}, true, {}};
  Archive& archive = golden.archive;
  archive.metadata["format_version"] = std::to_string(kFormatVersion);
  archive.metadata["bits"] = std::to_string(method.bits);
  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.is_result()) golden.layout.push_back(spec);
  }

  for (const Case& pass : problem.passes()) {
    reference::Expectation expectation = expect(pass, contract, method);
    std::erase_if(expectation.tensors, [&](const reference::ExpectedTensor& expected) {
      return !contents.final_states && expected.spec.role == Role::final_state;
    });
    add_results(expectation, golden);
    const Outcome against_itself{.findings = judge(expectation, archive.tensors)};
    golden.conclusive = golden.conclusive && against_itself.verdict() == Verdict::pass;
    if (!contents.catches || !golden.conclusive) continue;
    if (!golden.catches) golden.catches.emplace();
    for (std::string& name : faults_caught(pass, expectation))
      golden.catches->insert(std::move(name));
  }
  if (contents.intermediates) add_intermediates(problem, archive.tensors, golden.layout);
  if (wants_in_out(archive.metadata)) {
    archive.tensors = to_in_out(archive.tensors);
    for (TensorSpec& spec : golden.layout) spec = to_in_out(spec);
  }
  return golden;
}

}  // namespace mambacheck
