// The reference gradients, their budgets, and the properties that use them.
#include <algorithm>

#include "fuzz/emulated_backward.hpp"
#include "properties/plan.hpp"
#include "reference/gradients/backward.hpp"
#include "reports/terminal.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck {
namespace {

Selection backward_properties() {
  Selection selection{.paths = {MC_PARALLEL}};
  for (const Property& property : properties()) {
    if (property.backward) selection.properties.push_back(&property);
  }
  return selection;
}

std::vector<std::string> scan_profiles() {
  std::vector<std::string> names;
  for (const Profile& profile : profiles()) {
    if (profile.has_own_scan) names.emplace_back(profile.name);
  }
  return names;
}

class ReferenceGradients : public testing::TestWithParam<std::string> {
 protected:
  static Case scan(const std::string& sizes_and_regime) {
    return case_of(GetParam() + "/scan/parallel/f64/grad," + sizes_and_regime + "/1");
  }
};

TEST_P(ReferenceGradients, AgreeWithCentralDifferencesTo25Digits) {
  for (const char* id : {
           "b2,T3,H4,G2,N5,P2,S1,gate,skip,resumed,gradstate,shared/typical",
           "T67,N2,P1,S1,resumed,gradstate/slow_decay",  // three of the reference's chunks
           "T13,N5,P2,S2,R3,gate,skip,chanskip,resumed,gradstate/slow_decay",
           "T4,H2,N4,P2,S2,mimo,skip,nobias/large_step",
           "T2,H2,N4,P2,S1,R2,gate,resumed,gradstate,n5/typical",  // some members are empty
       }) {
    EXPECT_GE(reference::digits_agreeing_with_differences(scan(id)), 25) << id;
  }
}

TEST_P(ReferenceGradients, AgreeAcrossTheRungs) {
  const Case problem = scan("T100,H2,N6,P3,S2,R2,gate,skip,resumed,gradstate/slow_decay");
  for (const int bits : {reference::kDoubleBits, reference::kDoubleDoubleBits}) {
    EXPECT_GE(reference::agreeing_bits(problem, {bits}, {160, reference::FormName::parallel}),
              bits - 16);
  }
}

INSTANTIATE_TEST_SUITE_P(Gradients, ReferenceGradients, testing::ValuesIn(scan_profiles()),
                         [](const auto& test) { return test_name(test.param); });

TEST(Gradients, OfCorrectKernelsNeverFail) {
  expect_no_failure(MC_SCAN, MC_PARALLEL, 24, [](const Recipe& recipe) {
    Oracle oracle;
    Outcome all;
    for (const Algorithm& algorithm : algorithms()) {
      EmulatedBackward kernel(algorithm);
      all.add(check(parse_property("gradients"), kernel, recipe, oracle).findings,
              kernel.describe());
    }
    return all;
  });
}

TEST(Gradients, OfCorrectKernelsPassOnHardCases) {
  const std::array<std::pair<const char*, const char*>, 4> cases = {{
      {"unwrapped", "mamba3/scan/parallel/tf32/T127,N32,P8,R2,S15,skip,resumed/positive/332346"},
      {"unwrapped", "mamba1/scan/parallel/tf32/T65,H32,G2,N12,n5,gate,gradstate/impulse/750061"},
      {"chunk256",
       "mamba3/scan/parallel/bf16/b2,T64,H2,G2,N4,P12,R3,gate,resumed,gradstate/taps_01/646038"},
      {"chunk64_fast_math",
       "mamba3/scan/parallel/bf16/b2,T65,H3,N4,P5,S2,skip,resumed,gradstate/positive/203196"},
  }};
  for (const auto& [algorithm, id] : cases) {
    EmulatedBackward kernel(parse_algorithm(algorithm));
    Oracle oracle;
    const Outcome outcome = check(parse_property("gradients"), kernel, parse_recipe(id), oracle);
    EXPECT_LT(outcome.decisive()->worst().ratio, 0.7) << render_outcome(id, outcome);
  }
}

// Without this, a mutant's failure could be the fault of the kernel that it is made from.
TEST(Gradients, DefaultCasesAreConclusiveAndPass) {
  EmulatedBackward recurrent(parse_algorithm("recurrent")),
      chunked(parse_algorithm("chunk64_fast_math"));
  Selection selection = backward_properties();
  selection.precisions = {MC_F32, MC_BF16};
  Oracle oracle;
  for (const auto& records :
       run_plan(plan(selection), std::array<Backend*, 2>{&recurrent, &chunked}, oracle)) {
    for (const CaseRecord& record : records) {
      EXPECT_EQ(record.outcome.verdict(), Verdict::pass)
          << render_outcome(record.id(), record.outcome);
    }
  }
}

}  // namespace
}  // namespace mambacheck
