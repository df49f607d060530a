#include "golden/golden.hpp"

#include "properties/judge.hpp"

namespace mambacheck {
namespace {

// Returns whether a comparison with them would be conclusive.
bool add_results(const Case& problem, const Contract& contract, reference::Method method,
                 Archive& archive) {
  const reference::Expectation expectation = expect(problem, contract, method);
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
  }
  const Outcome against_itself{.findings = judge(expectation, archive.tensors)};
  return against_itself.verdict() == Verdict::pass;
}

}  // namespace

Golden make_golden(const Case& problem, Path path, const Contract& contract,
                   reference::Method method, Metadata metadata) {
  Archive archive = archive_of(problem, path, contract, std::move(metadata));
  archive.metadata["format_version"] = std::to_string(kFormatVersion);
  archive.metadata["bits"] = std::to_string(method.bits);

  bool conclusive = true;
  for (const Case& pass : problem.passes())
    conclusive = add_results(pass, contract, method, archive) && conclusive;
  return {std::move(archive), conclusive};
}

}  // namespace mambacheck
