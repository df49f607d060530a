// The registry of properties: each holds for our kernels, and fails on a kernel that breaks it.
#include <fmt/core.h>

#include <algorithm>

#include "fuzz/kill_matrix.hpp"
#include "fuzz/mutants/edits.hpp"
#include "golden/golden_set.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "reports/terminal.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck {
namespace {

std::vector<std::string> property_names() {
  std::vector<std::string> names;
  for (const Property& property : properties()) names.emplace_back(property.name);
  return names;
}

std::vector<CaseRecord> default_cases(Backend& backend, std::string_view property,
                                      Precision precision) {
  Oracle oracle;
  const auto cases = plan({.properties = {&parse_property(property)},
                           .paths = {MC_PARALLEL},
                           .precisions = {precision}});
  return run_plan(cases, std::array{&backend}, oracle)[0];
}

bool failed(const CaseRecord& record) { return record.outcome.verdict() == Verdict::fail; }

class BuiltInKernels : public testing::TestWithParam<std::tuple<std::string, std::string, Path>> {};

TEST_P(BuiltInKernels, HoldOnRandomCases) {
  const Property& property = parse_property(std::get<1>(GetParam()));
  if (property.backward && std::get<2>(GetParam()) == MC_STEP)
    GTEST_SKIP() << "steps have no backward pass";
  if (property.backward && std::get<0>(GetParam()) == "cuda")
    GTEST_SKIP() << "the CUDA kernels have no backward pass";
  std::string why_not;
  Backend* backend = built_in(std::get<0>(GetParam()), why_not);
  if (backend == nullptr) GTEST_SKIP() << why_not;
  for (const Op op : kOps) {
    if (!property.applies_to(op)) continue;
    expect_no_failure(
        op, std::get<2>(GetParam()), 24,
        [&](const Recipe& recipe) {
          Oracle oracle;
          return check(property, *backend, recipe, oracle);
        },
        property.needs);
  }
}

INSTANTIATE_TEST_SUITE_P(Properties, BuiltInKernels,
                         testing::Combine(testing::Values("cpu", "cuda"),
                                          testing::ValuesIn(property_names()),
                                          testing::ValuesIn(kPaths)),
                         [](const auto& test) {
                           return test_name(fmt::format("{}_{}_{}", std::get<0>(test.param),
                                                        std::get<1>(test.param),
                                                        name(std::get<2>(test.param))));
                         });

// Without this, a mutant's failure could be the fault of the kernel that it is made from.
TEST(Properties, HoldForTheKernelUnderTheMutants) {
  EmulatedBackend kernel(parse_algorithm("recurrent"));
  for (const std::string& property : property_names()) {
    for (const Precision precision : kPrecisions) {
      for (const CaseRecord& record : default_cases(kernel, property, precision)) {
        EXPECT_FALSE(failed(record)) << render_outcome(record.id(), record.outcome);
      }
    }
  }
}

// The test of `mambacheck mutants` shows that each mutant fails the property that it is under.
TEST(Properties, EachHaveAMutant) {
  for (const std::string& property : property_names())
    EXPECT_GT(std::ranges::count(mutants(), property, &Mutant::property), 0) << property;
}

TEST(Properties, HoldForTheChunksThatMutantsAreMadeOf) {
  EmulatedBackend kernel(parse_algorithm("recurrent"),
                         {.solve = [](const edits::Recurrence& r, const CorrectScan& correct) {
                           return edits::in_chunks(r, correct, 7, [](edits::Recurrence&, Index) {});
                         }});
  for (const CaseRecord& record : default_cases(kernel, "streaming", MC_F32))
    EXPECT_EQ(record.outcome.verdict(), Verdict::pass)
        << render_outcome(record.id(), record.outcome);
}

TEST(GoldenSet, CatchesEveryMutantThatAFileCanExpress) {
  std::vector<std::pair<const Mutant*, Target>> alive;
  for (const Mutant& mutant : mutants()) {
    for (const Target& target : mutant.targets) {
      if (mutant.fits_a_file && mutant.is_fault_in(target, MC_F32))
        alive.emplace_back(&mutant, target);
    }
  }
  SetRequest request;
  request.gradients = true;
  for (const auto& item : golden_set({.precisions = {MC_F32}}, request).by_name) {
    const Case problem = generate(item.second);
    const Target target{problem.profile->name, problem.op};
    if (std::ranges::count(alive, target, [](const auto& each) { return each.second; }) == 0)
      continue;
    Oracle oracle;
    const reference::Expectation& expectation = oracle.expect(problem, default_contract(MC_F32));
    Tensors truth;
    for (const reference::ExpectedTensor& expected : expectation.tensors) {
      truth.emplace(expected.spec.name,
                    transformed(Tensor(DType::f64, expected.spec.shape()),
                                [&](Index i, double) { return expected.truth[i].hi; }));
    }
    if (Outcome{.findings = judge(expectation, truth)}.verdict() != Verdict::pass)
      continue;  // not written
    std::erase_if(alive, [&](const auto& each) {
      return each.second == target && file_catches(problem, expectation, *each.first);
    });
  }
  for (const auto& [mutant, target] : alive)
    ADD_FAILURE() << mutant->name << " survives in " << target.profile << " " << name(target.op);
}

// What the first failure says, or nothing if there is none.
std::string diagnosis(std::string_view mutant, std::string_view property) {
  const auto kernel = std::ranges::find(mutants(), mutant, &Mutant::name)->backend();
  const std::vector<CaseRecord> records = default_cases(*kernel, property, MC_F32);
  const auto first = std::ranges::find_if(records, failed);
  return first == records.end() ? "" : first->outcome.decisive()->context;
}

TEST(Properties, SayWhatIsWrong) {
  const std::array<std::array<const char*, 3>, 12> expected = {{
      {"next_value_leaks", "causality", "with x at magnitude 1"},
      {"second_tap_added_and_subtracted", "causality", "with dt, lam at magnitude"},
      {"write_dropped_at_resume", "streaming", "differ from those of one call"},
      {"taps_swapped", "streaming", "near those of one call, but differ from the reference"},
      {"rotation_shrinks", "orthogonality", "did not keep its length"},
      {"rotation_reversed", "orthogonality", "do not turn by the sum"},
      {"taps_swapped", "two-tap", "the first tap"},
      {"second_tap_dropped", "two-tap", "the second tap"},
      {"write_dropped_at_resume", "two-tap", "when a call ends between the taps"},
      {"norms_skipped", "bcnorm", "one row of B's projection"},
      {"bias_before_weight", "bcnorm", "scaling a row changes nothing"},
      {"taps_swapped", "bcnorm", "scaling a row changes nothing"},
  }};
  for (const auto& [mutant, property, words] : expected) {
    const std::string said = diagnosis(mutant, property);
    EXPECT_NE(said.find(words), std::string::npos) << mutant << " gave: " << said;
  }
}

TEST(Properties, DoNotFailOnFaultsThatAreNotTheirs) {
  EXPECT_EQ(diagnosis("taps_swapped", "causality"), "");
  EXPECT_EQ(diagnosis("write_dropped_at_resume", "causality"), "");
  EXPECT_EQ(diagnosis("second_tap_dropped", "orthogonality"), "");
  EXPECT_EQ(diagnosis("norms_skipped", "two-tap"), "");
}

}  // namespace
}  // namespace mambacheck
