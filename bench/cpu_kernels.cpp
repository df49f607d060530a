// Times each path of the CPU scan and layer through the C ABI. A benchmark's name is
// op/path/model/precision/batch x tokens. OMP_NUM_THREADS and MAMBACHECK_CPU_ISA apply.
#include <benchmark/benchmark.h>
#include <mambacheck/abi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "cpu_floors.hpp"
#include "workload.hpp"

namespace mambacheck::bench {
namespace {

// The first two are the smallest published models.
constexpr Model kSiso = {"siso", Profile::mamba3, 24, 128, 64, 1, 768};
constexpr Model kRank4 = {"rank4", Profile::mamba3, 24, 128, 64, 4, 768};
constexpr Model kDense = {"dense", Profile::dense, 8, 64, 32, 1, 256};
constexpr Model kOdd = {"odd", Profile::mamba3, 7, 70, 45, 3, 333};
constexpr Model kTiny = {"tiny", Profile::mamba3, 2, 16, 8, 1, 16};
constexpr Model kFastDecay = {"siso-fast-decay", Profile::mamba3, 24, 128, 64, 1, 768, 20};
// The smallest published models again, then sizes that fit no vector, then strong decay.
constexpr Model kMamba1 = {"mamba1", Profile::mamba1, 24, 16, 64, 1, 768};
constexpr Model kMamba2 = {"mamba2", Profile::mamba2, 24, 128, 64, 1, 768};
constexpr Model kOddMamba1 = {"mamba1-odd", Profile::mamba1, 7, 11, 45, 1, 333};
constexpr Model kOddMamba2 = {"mamba2-odd", Profile::mamba2, 7, 70, 45, 1, 333};
constexpr Model kFastMamba1 = {"mamba1-fast-decay", Profile::mamba1, 24, 16, 64, 1, 768, 200};
constexpr Model kFastMamba2 = {"mamba2-fast-decay", Profile::mamba2, 24, 128, 64, 1, 768, 200};

std::vector<Job> all_jobs() {
  std::vector<Job> jobs;
  const auto add_paths = [&jobs](const Model& model, mc_precision precision) {
    for (const mc_op op : {MC_SCAN, MC_LAYER}) {
      const std::int64_t tokens = op == MC_SCAN ? 2048 : 256;
      jobs.push_back({model, op, MC_PARALLEL, precision, 1, tokens});
      jobs.push_back({model, op, MC_RECURRENT, precision, 1, tokens});
      jobs.push_back({model, op, MC_STEP, precision, 1, 1});
    }
  };
  for (const Model& model : {kRank4, kDense, kOdd, kTiny, kOddMamba1, kOddMamba2})
    add_paths(model, MC_F32);
  for (const Model& model : {kSiso, kMamba1, kMamba2}) {
    for (const mc_precision precision : {MC_F32, MC_BF16, MC_F64}) add_paths(model, precision);
  }
  for (const Model& model : {kFastDecay, kFastMamba1, kFastMamba2}) {
    jobs.push_back({model, MC_SCAN, MC_PARALLEL, MC_F32, 1, 2048});
  }
  for (const Model& model : {kSiso, kRank4, kDense, kOdd, kMamba2, kFastDecay}) {
    jobs.push_back({model, MC_SCAN, MC_PARALLEL, MC_F32, 1, 2048, true});
  }
  jobs.push_back({kSiso, MC_SCAN, MC_PARALLEL, MC_BF16, 1, 2048, true});
  jobs.push_back({kSiso, MC_SCAN, MC_PARALLEL, MC_F32, 1, 20480});
  jobs.push_back({kTiny, MC_SCAN, MC_PARALLEL, MC_F32, 1, 1000000});
  for (const std::int64_t tokens : {16, 64, 2560}) {
    jobs.push_back({kSiso, MC_LAYER, MC_PARALLEL, MC_F32, 1, tokens});
  }
  jobs.push_back({kSiso, MC_LAYER, MC_STEP, MC_F32, 16, 1});
  for (const Model& model : {kSiso, kMamba2}) {
    jobs.push_back({model, MC_SCAN, MC_STEP, MC_F32, 64, 1});  // states beyond the caches
  }
  return jobs;
}

std::string name_of(const Job& job) {
  constexpr const char* kOps[] = {"scan", "layer"};
  constexpr const char* kPaths[] = {"recurrent", "parallel", "step"};
  constexpr const char* kPrecisions[] = {"f64", "f32", "tf32", "f16", "bf16"};
  return std::string(job.backward ? "backward" : kOps[job.op]) + "/" + kPaths[job.path] + "/" +
         job.model.name + "/" + kPrecisions[job.precision] + "/" + std::to_string(job.batch) + "x" +
         std::to_string(job.tokens);
}

void time_job(benchmark::State& state, const mc_backend* backend, const Job& job) {
  const Workload workload(job);
  const mc_call call = workload.call();
  mc_message why{};
  for ([[maybe_unused]] auto iteration : state) {
    if ((job.backward ? backend->backward : backend->run)(backend->context, &call, &why) != MC_OK) {
      state.SkipWithError(why.text);
      break;
    }
  }
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["flops"] = {workload.flops(), kRate};
  state.counters["bytes"] = {static_cast<double>(workload.bytes()), kRate};
}

double minimum(const std::vector<double>& values) { return *std::ranges::min_element(values); }

}  // namespace
}  // namespace mambacheck::bench

int main(int argc, char** argv) {
  using namespace mambacheck::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  mc_message why{};
  const mc_backend* backend = mambacheck_backend(MC_ABI_VERSION, &why);
  if (backend == nullptr) {
    std::fprintf(stderr, "%s\n", why.text);
    return 2;
  }
  benchmark::AddCustomContext("backend", backend->name);
  register_floors();
  for (const Job& job : all_jobs()) {
    benchmark::RegisterBenchmark(name_of(job).c_str(), time_job, backend, job)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond)
        ->ComputeStatistics("min", minimum);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
