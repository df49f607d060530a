// What our kernels promise beyond the properties.
#include <fmt/core.h>
#include <omp.h>

#include <cmath>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/oracle.hpp"
#include "reports/terminal.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck {
namespace {

void expect_pass(const Case& problem, const Execution& execution) {
  Oracle oracle;
  const Outcome outcome{.findings =
                            judge(oracle.expect(problem, execution.contract), execution.results)};
  EXPECT_EQ(outcome.verdict(), Verdict::pass) << render_outcome(
      fmt::format("{} {}", problem.profile->name, name(problem.precision)), outcome);
}

// Gives each float input the next type in turn.
void mix_types(Case& problem, std::size_t& next) {
  const std::array types = {DType::bf16, DType::f64, DType::f16, DType::f32};
  for (auto& item : problem.inputs) {
    item.second = item.second.converted(types.at(next++ % types.size()));
  }
}

Case f32_case(std::string_view profile, std::string_view op, std::string_view sizes) {
  return case_of(fmt::format("{}/{}/parallel/f32/{}/slow_decay/4", profile, op, sizes));
}

class Kernel : public testing::TestWithParam<std::tuple<std::string, Path>> {
 protected:
  void SetUp() override {
    std::string why_not;
    backend_ = built_in(std::get<0>(GetParam()), why_not);
    if (backend_ == nullptr) GTEST_SKIP() << why_not;
  }

  static Path path() { return std::get<1>(GetParam()); }
  [[nodiscard]] Execution run(const Case& problem, Placement placement = Placement::compact) const {
    return execute(*backend_, problem, path(), placement);
  }

  // The same sizes and regime in both profiles, in f32 and both 16-bit types.
  static std::vector<Case> cases(std::string_view op, std::string_view rest) {
    std::vector<Case> all;
    for (const char* profile : {"mamba3", "mamba3-dense"}) {
      for (const char* precision : {"f32", "f16", "bf16"}) {
        all.push_back(case_of(fmt::format("{}/{}/step/{}/{}/9", profile, op, precision, rest)));
      }
    }
    return all;
  }

  Backend* backend_ = nullptr;
};

TEST_P(Kernel, DeclaresAStricterContractThanTheAuthors) {
  for (const Case& problem : cases("scan", "T1,N128,P64,S32/typical")) {
    const Contract contract = run(problem).contract;
    EXPECT_EQ(contract.phase_error, 0);
    EXPECT_LE(contract.angle_error, 0x1p-20);
    EXPECT_EQ(contract.state_roundoff, 0);
    EXPECT_EQ(contract.sum_window, 0);
    EXPECT_LE(contract.operand_roundoff, default_contract(problem.precision).operand_roundoff);
  }
}

// Under the default contract these cases are inconclusive.
TEST_P(Kernel, IsAccurateAfterAHugeDecayInMidChunk) {
  for (const char* rest :
       {"T140,N64,P64,S16/spike", "T140,N6,P5,S2,R2/spike", "T70,N128,P64,S32/huge_spike"}) {
    for (const Case& problem : cases("scan", rest)) expect_pass(problem, run(problem));
  }
}

// One write, no decay, and the same angle at every token, so that no rounding error averages out. A
// phase summed in f32 would be off by more than 0.01 at the end.
TEST_P(Kernel, KeepsThePhaseOverAMillionSteps) {
  // Each step on a device costs several copies, so it gets fewer.
  const Index tokens = path() == MC_STEP && std::get<0>(GetParam()) == "cuda" ? 20'000 : 1'000'000;
  for (const char* profile : {"mamba3", "mamba3-dense"}) {
    Regime regime = parse_regime("drift");
    regime.constant = true;
    Case problem = generate(
        parse_recipe(fmt::format("{}/scan/step/f32/T{},N4,P1,S2/drift/3", profile, tokens)),
        regime);
    Tensor& x = problem.inputs.at(problem.inputs.contains("V") ? "V" : "x");
    x = transformed(x, [](Index t, double) { return t == 0 ? 1 : 0; });

    const Tensor out = run(problem).results.at("out");
    const auto truth = reference::compute_truth(problem, {reference::kDoubleBits}).at("out");
    double largest = 0, error = 0;
    for (Index t = 0; t < tokens; ++t) {
      largest = std::max(largest, std::abs(truth[t].hi));
      ASSERT_TRUE(std::isfinite(out.at(t)));
      error = std::max(error, std::abs(out.at(t) - truth[t].hi));
    }
    // An f32 state that is rounded at each token walks off by about sqrt(T) roundoffs.
    EXPECT_LT(error / largest, 4 * std::sqrt(tokens) * 0x1p-24) << profile;
  }
}

TEST_P(Kernel, GivesTheSameBitsOnEveryCall) {
  for (const auto& [op, rest] : {std::pair("scan", "b3,T200,H6,N128,P64,S32,gate,skip/slow_decay"),
                                 std::pair("layer", "b2,T70,H4,N64,P64,S16,R2,d64,skip/typical")}) {
    for (const Case& problem : cases(op, rest)) {
      const std::uint64_t first = checksum(run(problem).results);
      for (int again = 0; again < 2; ++again) EXPECT_EQ(checksum(run(problem).results), first);
    }
  }
}

TEST_P(Kernel, CanUpdateItsStateInPlace) {
  for (const char* rest :
       {"b2,T70,H2,N64,P64,S16,resumed/slow_decay", "T66,H2,N6,P5,S2,R2,resumed,n5/slow_decay"}) {
    for (const Case& problem : cases("scan", rest)) {
      EXPECT_EQ(checksum(run(problem, Placement::in_place).results),
                checksum(run(problem).results));
    }
  }
}

// The authors' files mix types freely, and f32 arithmetic may be asked for on 16-bit tensors.
TEST_P(Kernel, TakesTensorsOfAnyFloatType) {
  for (const auto& [op, rest] :
       {std::pair("scan", "T70,H2,N64,P64,S16,gate,skip,resumed/typical"),
        std::pair("layer", "T9,H2,N8,P8,S2,R2,d16,skip,outnorm,resumed/typical")}) {
    std::size_t next = 0;
    for (Case& problem : cases(op, rest)) {
      mix_types(problem, next);
      expect_pass(problem, run(problem));
    }
  }
}

TEST_P(Kernel, CanUpdateBothSelectiveStatesInPlace) {
  for (const char* profile : {"mamba1", "mamba2"}) {
    for (const char* sizes : {"b2,T2,H6,N16,P48,d8,K4,resumed", "T600,H2,N3,P5,d4,K4,n5,resumed",
                              "b2,T50,H2,N3,P2,d4,K21,resumed"}) {
      const Case problem = f32_case(profile, "layer", sizes);
      EXPECT_EQ(checksum(run(problem, Placement::in_place).results),
                checksum(run(problem).results));
    }
  }
}

TEST_P(Kernel, TakesTensorsOfAnyFloatTypeInTheSelectiveProfilesToo) {
  std::size_t next = 0;
  for (int turn = 0; turn < 2; ++turn, ++next) {
    for (Case problem : {f32_case("mamba1", "scan", "T70,H3,N17,P13,gate,skip,resumed"),
                         f32_case("mamba1", "scan", "b2,T5,H4,G2,N16,P3,gate,skip,resumed"),
                         f32_case("mamba2", "scan", "T40,H2,N17,P18,gate,skip,resumed"),
                         f32_case("mamba1", "layer", "T9,H2,N4,P9,d8,K3,skip,resumed"),
                         f32_case("mamba2", "layer", "T9,H2,N4,P9,d8,K3,skip,resumed")}) {
      mix_types(problem, next);
      expect_pass(problem, run(problem));
    }
  }
}

// Filters, states and groups that are wider than what a CUDA thread or block takes at once.
TEST_P(Kernel, TakesSelectiveSizesBeyondTheUsual) {
  for (const Case& problem : {f32_case("mamba1", "layer", "T90,H3,N2,P1,d4,K70,n4,skip,resumed"),
                              f32_case("mamba1", "scan", "T4,H2,G2,N264,P3,gate,skip,resumed"),
                              f32_case("mamba1", "scan", "T270,H2,G2,N17,P65,n2,gate,resumed"),
                              f32_case("mamba2", "layer", "T2,H2,N2,P2100,d2,K1,skip")}) {
    expect_pass(problem, run(problem));
  }
}

TEST_P(Kernel, RefusesImpossibleSizesWithAReason) {
  Case problem = case_of("mamba3/scan/step/f32/T1,H4,G2,N8,P4,S2/typical/1");
  problem.sizes.G = 3;
  try {
    backend_->supports({problem, path()});
    FAIL() << "four heads cannot be in three groups";
  } catch (const BackendFailure& failure) {
    EXPECT_NE(std::string(failure.what()).find("groups"), std::string::npos) << failure.what();
  }
}

INSTANTIATE_TEST_SUITE_P(
    BuiltIn, Kernel, testing::Combine(testing::Values("cpu", "cuda"), testing::ValuesIn(kPaths)),
    [](const auto& test) {
      return fmt::format("{}_{}", std::get<0>(test.param), name(std::get<1>(test.param)));
    });

Execution on_cpu(const Case& problem, Path path = MC_PARALLEL,
                 Placement placement = Placement::compact) {
  std::string why_not;
  Backend* backend = built_in("cpu", why_not);
  if (backend == nullptr) throw std::runtime_error(why_not);
  return execute(*backend, problem, path, placement);
}

TEST(CpuKernel, CarriesTheConvolutionFromSlabToSlab) {
  for (const char* profile : {"mamba1", "mamba2"}) {
    for (const char* sizes :
         {"T1100,H2,G2,N3,P2,d4,K4,skip,resumed", "T1030,H2,N3,P2,d4,K5,n300,resumed"}) {
      const Case problem = f32_case(profile, "layer", sizes);
      expect_pass(problem, on_cpu(problem));
    }
  }
}

// The state is so large that only a few chunks' states are kept at a time.
TEST(CpuKernel, GoesBackwardThroughSeveralSpans) {
  const Case problem = f32_case("mamba3", "scan", "T270,H1,N4096,P1,S3,gate,resumed,gradstate");
  expect_pass(problem, on_cpu(problem));
}

TEST(CpuKernel, GivesTheSameBitsOnAnyNumberOfThreads) {
  const int threads = omp_get_max_threads();
  for (const Case& problem :
       {f32_case("mamba1", "layer", "b2,T130,H5,N16,P64,d64,K4,skip,resumed"),
        f32_case("mamba2", "layer", "b2,T130,H10,G2,N64,P64,d64,K4,skip,resumed"),
        f32_case("mamba3", "scan", "T200,H10,G2,N64,P32,S16,R2,n4,gate,skip,resumed,gradstate"),
        f32_case("mamba2", "scan", "b3,T100,H7,N64,P32,gate,skip,gradstate")}) {
    omp_set_num_threads(1);
    const std::uint64_t alone = checksum(on_cpu(problem).results);
    for (const int team : {2, 5}) {
      omp_set_num_threads(team);
      EXPECT_EQ(checksum(on_cpu(problem).results), alone) << problem.profile->name;
    }
  }
  omp_set_num_threads(threads);
}

}  // namespace
}  // namespace mambacheck
