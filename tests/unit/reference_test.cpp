#include "reference/reference.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "properties/generate.hpp"
#include "properties/ladder.hpp"
#include "properties/oracle.hpp"
#include "reference/budget/noise.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/evaluate.hpp"
#include "reference/numbers/matrix.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck::reference {
namespace {

class Bits : public testing::TestWithParam<int> {};

TEST_P(Bits, TheFormsAndTheRungsAgree) {
  for (const LadderResult& result : check_ladder(GetParam())) {
    std::printf("%s: %.1f bits\n", result.comparison.c_str(), result.agreeing_bits);
    EXPECT_TRUE(result.passed()) << result.comparison;
  }
}

// Two forms could agree on a constant that was rounded early, or both run at some other precision.
TEST_P(Bits, TheResultHasAboutThatManyCorrectBits) {
  const int bits = GetParam();
  for (const char* id : {"mamba3-2.3.2/layer/step/f64/T6,H2,N4,P2,R2,outnorm,resumed/typical/3",
                         "mamba3-dense/layer/step/f64/T6,H2,N4,P2/typical/3"}) {
    const double correct = agreeing_bits(case_of(id), {bits}, {2 * bits, FormName::parallel});
    EXPECT_GT(correct, bits - 16) << id;
    EXPECT_LT(correct, bits + 8) << id;
  }
}

INSTANTIATE_TEST_SUITE_P(Reference, Bits, testing::Values(128, 256, 1024),
                         testing::PrintToStringParamName());

TEST(Reference, TheRungsHoldInEveryRegime) {
  for (const Regime& regime : regimes()) {
    for (const Profile& profile : profiles()) {
      for (const Op op : kOps) {
        if (!(op == MC_SCAN ? regime.for_scans : regime.for_layers)) continue;
        const Sizes sizes = profile.fit(op, parse_sizes("T32,N4,P3,S1,gate,skip,resumed"));
        const Case problem =
            generate({&profile, op, MC_STEP, MC_F64, sizes, std::string(regime.name), 2});
        EXPECT_GT(agreeing_bits(problem, {kDoubleBits}, {128, FormName::parallel}), 53 - 16)
            << regime.name;
        EXPECT_GT(agreeing_bits(problem, {kDoubleDoubleBits}, {128}), 106 - 16) << regime.name;
      }
    }
  }
}

// One pair, one channel, two tokens. h_0 = 0.25 * 2 * (1, 0) * 3 = (1.5, 0), and with alpha = 0.5,
// h_1 = Rot(pi/2) (0.5 h_0 + 0.25 * 4 * 0.5 * (3, 0)) + 0.75 * 4 * (1, 1) * 2 = (6, 8.25).
TEST(Reference, AnExampleWorkedByHand) {
  Case problem = case_of("mamba3-dense/scan/step/f64/T2,N2,P1/typical/0");
  const auto set = [&](const char* name, const std::vector<double>& values) {
    problem.inputs.at(name) = Tensor(DType::f64, problem.inputs.at(name).shape(), values);
  };
  set("x", {3, 2});
  set("B", {1, 0, 1, 1});
  set("C", {2, 7, 1, 10});
  set("dt", {2, 4});
  set("adt", {-9, -std::numbers::ln2});
  set("lam", {0.25, 0.75});
  set("theta", {5, std::numbers::pi / 8});
  for (const FormName form : {FormName::complex, FormName::parallel}) {
    const Truth truth = compute_truth(problem, {128, form});
    EXPECT_NEAR(truth.at("out")[0].hi, 3, 1e-14);
    EXPECT_NEAR(truth.at("out")[1].hi, 88.5, 1e-13);
    EXPECT_NEAR(truth.at("final_h")[0].hi, 6, 1e-14);
    EXPECT_NEAR(truth.at("final_h")[1].hi, 8.25, 1e-14);
    EXPECT_EQ(truth.at("final_write")[1].hi, 2);
  }
}

// The two recurrences share no code.
TEST(Reference, Mamba1WithOneRateForEachChannelIsMamba2) {
  const Case two = case_of("mamba2/scan/step/f64/T20,H6,G2,N5,P1,gate,skip,resumed/typical/4");
  const auto tokens_last = [](const std::vector<double>& values) {
    return transposed(values.data(), 20, std::ssize(values) / 20);
  };
  Case one = case_of("mamba1/scan/step/f64/T20,H6,G2,N5,gate,skip,resumed/typical/4");
  const auto set = [&](const char* name, const std::vector<double>& values) {
    one.inputs.at(name) = Tensor(DType::f64, one.inputs.at(name).shape(), values);
  };
  const auto given = [&](const char* name) { return two.inputs.at(name).values(); };
  set("u", tokens_last(given("x")));
  set("delta", tokens_last(given("dt")));
  for (const char* name : {"B", "C", "z"}) set(name, tokens_last(given(name)));
  set("D", given("D"));
  set("delta_bias", given("dt_bias"));
  set("initial_state", given("initial_states"));
  one.inputs.at("A") = transformed(one.inputs.at("A"),
                                   [&](Index i, double) { return two.inputs.at("A").at(i / 5); });

  const Truth a = compute_truth(one, {}), b = compute_truth(two, {});
  for (Index i = 0; i < 120; ++i)
    EXPECT_NEAR((a.at("out")[i] - b.at("out")[i % 20 * 6 + i / 20]).hi, 0, 1e-29);
  for (Index i = 0; i < 30; ++i)
    EXPECT_NEAR((a.at("last_state")[i] - b.at("final_states")[i]).hi, 0, 1e-29);
}

TEST(Reference, NormsSurviveValuesWhoseSquaresOverflow) {
  Case problem = case_of("mamba3-dense/layer/step/f64/T5,H2,N4,P2/typical/1");
  problem.inputs.at("input") =
      transformed(problem.inputs.at("input"), [](Index, double old) { return old * 1e250; });
  EXPECT_GT(agreeing_bits(problem, {kDoubleBits}, {128}), 53 - 16);
  EXPECT_GT(agreeing_bits(problem, {kDoubleDoubleBits}, {128}), 106 - 16);
}

TEST(Reference, AnEmptyMemberHandsItsStateBack) {
  const Case problem = case_of("mamba3/scan/step/f32/T70,H2,N6,P3,S2,R2,resumed,n6/typical/1");
  const std::vector<Sequence> members = problem.sequences();
  const Index empty = std::ranges::find(members, 0, &Sequence::length) - members.begin();
  ASSERT_LT(empty, 6);
  const Truth truth = compute_truth(problem, {});
  for (const std::string name : {"Angle_State", "SSM_State", "K_State", "V_State"}) {
    const Tensor& given = problem.inputs.at("Input_" + name);
    for (Index i = empty * given.size() / 6; i < (empty + 1) * given.size() / 6; ++i) {
      ASSERT_EQ(truth.at("Final_" + name)[i].hi, given.at(i)) << name;
    }
  }
}

TEST(Reference, TheQuadraticFormRefusesALongSequence) {
  EXPECT_THROW(
      compute_truth(case_of("mamba3/scan/step/f32/T16385/typical/1"), {53, FormName::parallel}),
      InputError);
}

TEST(WindowSums, KeepSmallValuesAfterAHugeOne) {
  const std::vector<double> values = {1, -1e30, 2, -3, 4, 5, 6};
  EXPECT_EQ(window_sums(values, 1, 2), (std::vector<double>{1, 1e30, 1e30, 1e30, 9, 12, 15}));
  EXPECT_EQ(window_sums(values, 1, 0), (std::vector<double>{1, 1e30, 2, 3, 4, 5, 6}));
  EXPECT_EQ(window_sums(std::vector<double>{1, 10, 2, 20, 3, 30}, 2, 1),
            (std::vector<double>{1, 10, 3, 30, 5, 50}));
}

// A compiler has vectorised the loops over ranks with loads past the end of C.
TEST(Reference, TheComplexFormReadsNothingPastItsKeysAndQueries) {
  using Head = Recurrence<double>;
  const Index page = sysconf(_SC_PAGESIZE), R = 17, N = 6;
  for (const auto operand : {&Head::B, &Head::C}) {
    for (const Index P : {1, 4, 16, 21}) {
      Head r{1, R, N, P, 0};
      std::vector<double>& guarded = r.*operand;
      guarded.reserve(page * R * N);
      const auto end = [&] { return guarded.data() + r.T * R * N; };
      while (reinterpret_cast<std::uintptr_t>(end()) % page != 0) ++r.T;
      for (auto* ones : {&r.B, &r.C}) ones->resize(r.T * R * N, 1);
      for (auto* ones : {&r.dt, &r.lam}) ones->resize(r.T, 1);
      for (auto* zeros : {&r.adt, &r.one_minus_lam}) zeros->resize(r.T);
      r.x.resize(r.T * R * P, 1), r.h.resize(N * P), r.write.resize(N * P);

      Progress progress("test", r.T);
      ASSERT_EQ(mprotect(end(), page, PROT_NONE), 0);
      EXPECT_EQ(Rung<double>::solve(r, FormName::complex, progress).y.back(), r.T * R * N);
      ASSERT_EQ(mprotect(end(), page, PROT_READ | PROT_WRITE), 0);
    }
  }
}

TEST(Budget, SkippingAnUnderflowChangesNoBit) {
  const std::vector<double> sizes(300, 8);
  for (const double value : {0.0, 0x1p-120, 0x1p-75, 0x1p-60, 1.0}) {
    Noise lazy(default_contract(MC_F32), Draws::independent, 0), eager = lazy;
    std::vector<double> got(sizes.size(), value), expected = got;
    bool asked = false;
    lazy.shift_by_underflow(got, 8, [&] { return asked = true, sizes; });
    eager.shift(expected, sizes, eager.units().underflow);
    EXPECT_EQ(got, expected) << value;
    EXPECT_EQ(asked, value < 0x1p-60) << value;
    EXPECT_EQ(lazy.systematic_draw(), eager.systematic_draw());
  }
}

TEST(Budget, ThePathsOfACaseShareOneExpectation) {
  Oracle oracle;
  const auto of = [&](const char* id) {
    return &oracle.expect(case_of(id), default_contract(MC_F32));
  };
  const Expectation* parallel = of("mamba3/scan/parallel/f32/T4,N4,P2/typical/1");
  EXPECT_EQ(of("mamba3/scan/step/f32/T4,N4,P2/typical/1"), parallel);
  EXPECT_NE(of("mamba3/scan/parallel/f32/T4,N4,P2/typical/2"), parallel);
}

}  // namespace
}  // namespace mambacheck::reference
