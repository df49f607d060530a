#include "properties/judge.hpp"

#include <cmath>
#include <numbers>

#include "backends/execute.hpp"
#include "fuzz/emulated_backend.hpp"
#include "properties/property.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck {
namespace {

// A correct kernel's results, to be spoiled.
class Recording {
 public:
  explicit Recording(Case problem) : problem_(std::move(problem)) {
    EmulatedBackend kernel(parse_algorithm("chunk64_fast_math"));
    results_ = execute(kernel, problem_, MC_PARALLEL).results;
  }

  Outcome outcome() { return outcome_of(results_); }

  template <class Change>
  Outcome with(const char* name, Change change) {
    Tensors spoiled = results_;
    spoiled.at(name) = transformed(spoiled.at(name), change);
    return outcome_of(spoiled);
  }

 private:
  Outcome outcome_of(const Tensors& results) {
    return {.findings =
                judge(oracle_.expect(problem_, default_contract(problem_.precision)), results)};
  }

  Case problem_;
  Tensors results_;
  Oracle oracle_;
};

Recording typical(Precision precision) {
  return Recording(case_of("mamba3/scan/parallel/" + std::string(name(precision)) +
                           "/T150,H2,N32,P16,S8,gate,skip/typical/4"));
}

class EachPrecision : public testing::TestWithParam<Precision> {};

TEST_P(EachPrecision, PassesACorrectKernelAndShowsItsMargin) {
  const Outcome outcome = typical(GetParam()).outcome();
  EXPECT_EQ(outcome.verdict(), Verdict::pass);
  EXPECT_EQ(outcome.findings.size(), 5U);
  EXPECT_GT(outcome.decisive()->worst().ratio, 0.02);
  EXPECT_FALSE(outcome.decisive()->worst().place.empty());
}

TEST_P(EachPrecision, FindsOneWrongElementAndItsPlace) {
  for (const double wrong : {1e3, std::nan(""), std::numeric_limits<double>::infinity()}) {
    const Outcome outcome = typical(GetParam()).with("out", [=](Index i, double old) {
      return i == 77 * 32 + 21 ? wrong : old;
    });
    ASSERT_EQ(outcome.verdict(), Verdict::fail) << wrong;
    EXPECT_EQ(outcome.findings[0].scores[0].place, "out[b=0, T=77, H=1, P=5]");
  }
}

TEST_P(EachPrecision, FindsAGainOfAFewRoundoffs) {
  const double gain = 1 + std::max(3 * default_contract(GetParam()).operand_roundoff,
                                   100 * default_contract(GetParam()).accumulator_roundoff());
  EXPECT_EQ(
      typical(GetParam()).with("out", [=](Index, double old) { return gain * old; }).verdict(),
      Verdict::fail);
}

TEST_P(EachPrecision, JudgesEveryState) {
  Recording recording = typical(GetParam());
  for (const char* name :
       {"Final_Angle_State", "Final_SSM_State", "Final_K_State", "Final_V_State"}) {
    const Outcome outcome =
        recording.with(name, [](Index i, double old) { return i == 3 ? old + 1 : old; });
    ASSERT_EQ(outcome.verdict(), Verdict::fail) << name;
    EXPECT_EQ(outcome.decisive()->tensor, name);
  }
}

TEST_P(EachPrecision, ComparesAnglesOnTheCircle) {
  const auto turned = [](Index, double old) { return old - 2 * std::numbers::pi; };
  EXPECT_EQ(typical(GetParam()).with("Final_Angle_State", turned).verdict(), Verdict::pass);
}

INSTANTIATE_TEST_SUITE_P(Judge, EachPrecision, testing::ValuesIn(kPrecisions),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST(Judge, FailsALowerPrecisionThanDeclared) {
  const auto narrowed = [](Index, double old) { return round_to(DType::f16, old); };
  EXPECT_EQ(typical(MC_F32).with("out", narrowed).verdict(), Verdict::fail);
  EXPECT_EQ(typical(MC_F64)
                .with("out", [](Index, double old) { return round_to(DType::f32, old); })
                .verdict(),
            Verdict::fail);
}

TEST(Judge, ASwampedCaseIsInconclusiveButStillFailsOnNaN) {
  Recording recording(case_of("mamba3/scan/parallel/f32/T300,N8,P4,S2/huge_spike/1"));
  EXPECT_EQ(recording.outcome().verdict(), Verdict::inconclusive);
  EXPECT_EQ(recording.with("out", [](Index i, double old) { return i == 900 ? std::nan("") : old; })
                .verdict(),
            Verdict::fail);
}

TEST(Judge, AllZeroOutputsProveNothing) {
  Case problem = case_of("mamba3/scan/parallel/f32/T20,N8,P4,S2/typical/1");
  problem.inputs.at("V") = Tensor(DType::f32, problem.inputs.at("V").shape());
  EXPECT_EQ(Recording(problem).outcome().verdict(), Verdict::inconclusive);
}

TEST(Judge, OverflowIsRightWhereTheTruthDoesNotFit) {
  Case problem = case_of("mamba3/scan/parallel/f16/T20,N8,P4,S2,gate/typical/1");
  problem.inputs.at("Z") = transformed(problem.inputs.at("Z"),
                                       [](Index i, double old) { return i % 8 == 0 ? 6e4 : old; });
  Recording recording(problem);
  EXPECT_EQ(recording.outcome().verdict(), Verdict::pass);
  EXPECT_EQ(recording.with("out", [](Index, double old) { return std::isinf(old) ? -old : old; })
                .verdict(),
            Verdict::fail);
  EXPECT_EQ(
      recording.with("out", [](Index, double old) { return std::isinf(old) ? 0 : old; }).verdict(),
      Verdict::fail);
  EXPECT_EQ(
      recording.with("out", [](Index, double old) { return std::clamp(old, -65504.0, 65504.0); })
          .verdict(),
      Verdict::pass);
}

// Independent noise alone would fail these: equal tokens are rounded alike.
TEST(Judge, ConstantInputsPassAndStillShowAFault) {
  for (const char* id : {"mamba3/scan/parallel/f32/T600,N16,P8,S4/constant/2",
                         "mamba3/layer/parallel/f16/T200,H2,N16,P8,d16/constant/2"}) {
    Recording recording(case_of(id));
    EXPECT_EQ(recording.outcome().verdict(), Verdict::pass) << id;
    EXPECT_EQ(recording.with("out", [](Index, double old) { return 1.05 * old; }).verdict(),
              Verdict::fail)
        << id;
  }
}

// Each of these needs one of the rarer terms of the budget.
TEST(Judge, PassesARecurrenceWhoseExponentialErrsToOneSide) {
  const Algorithm algorithm{.name = "fast", .chunk = 0, .fast_math = true};
  EmulatedBackend kernel(algorithm);
  for (const char* id : {"mamba1/scan/recurrent/f32/T40000,H4,N4/faint_decay/1",
                         "mamba2/scan/recurrent/f32/T40000,H4,N2,P2/faint_decay/1"}) {
    const Case problem = case_of(id);
    auto [results, contract] = execute(kernel, problem, MC_RECURRENT);
    contract.sum_window = 0;
    Oracle oracle;
    EXPECT_EQ(Outcome{.findings = judge(oracle.expect(problem, contract), results)}.verdict(),
              Verdict::pass)
        << id;
  }
}

TEST(Judge, PassesCorrectKernelsOnHardCases) {
  const std::array<std::pair<const char*, const char*>, 6> cases = {{
      {"chunk256",
       "mamba3/scan/parallel/tf32/b2,T193,H4,G2,N4,P24,R4,S0,gate,shared/step_range/530143"},
      {"chunk16",
       "mamba3/layer/parallel/f16/b2,T168,N16,P12,S4,d10,outnorm,resumed/saturated/965625"},
      {"chunk64_fast_math",
       "mamba3/scan/parallel/bf16/T175,H6,G2,N2,P8,R3,S1,gate,skip,resumed/positive/391262"},
      {"chunk64_fast_math", "mamba3-dense/scan/parallel/f64/b2,T17,H2,N64,P24/fast_decay/753305"},
      {"chunk64_narrow",
       "mamba3-dense/layer/parallel/f16/T1543,N16,P1,n4,resumed/tiny_keys/223543"},
      {"narrow_state",
       "mamba3-2.3.2/layer/parallel/f16/T65,H2,N8,P64,S2,d14,n3,outnorm/constant/228106"},
  }};
  for (const auto& [algorithm, id] : cases) {
    EmulatedBackend kernel(parse_algorithm(algorithm));
    Oracle oracle;
    EXPECT_EQ(check(parse_property("reference"), kernel, parse_recipe(id), oracle).verdict(),
              Verdict::pass)
        << id;
  }
}

class CorrectKernels : public testing::TestWithParam<Op> {};

TEST_P(CorrectKernels, NeverFail) {
  expect_no_failure(GetParam(), MC_PARALLEL, 100, [](const Recipe& recipe) {
    Oracle oracle;
    Outcome all;
    for (const Algorithm& algorithm : algorithms()) {
      EmulatedBackend kernel(algorithm);
      all.add(check(parse_property("reference"), kernel, recipe, oracle).findings,
              kernel.describe());
    }
    return all;
  });
}

INSTANTIATE_TEST_SUITE_P(Judge, CorrectKernels, testing::ValuesIn(kOps),
                         [](const auto& test) { return std::string(name(test.param)); });

}  // namespace
}  // namespace mambacheck
