#include "cpu_floors.hpp"

#include <benchmark/benchmark.h>

#include <cstddef>
#include <vector>

namespace mambacheck::bench {
namespace {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif
using Vector [[gnu::vector_size(kBytes)]] = float;

// Independent sums, enough of them to fill the pipes.
void multiply_add(benchmark::State& state) {
  constexpr int kSums = 12, kRounds = 100000;
  const volatile float half = 0.5;
  for ([[maybe_unused]] auto iteration : state) {
    const Vector factor = Vector{} + half;
    Vector sums[kSums], total = {};
    for (Vector& sum : sums) sum = Vector{} + half;
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    for (const Vector& sum : sums) total += sum;
    benchmark::DoNotOptimize(total);
  }
  state.counters["flops"] = {2.0 * kSums * kRounds * kBytes / sizeof(float),
                             benchmark::Counter::kIsIterationInvariantRate};
}

// Only decays the state of a step at H 24, N 128 and P 64.
void decay_state(benchmark::State& state, bool in_place) {
  struct alignas(kBytes) Aligned {
    Vector values;
  };
  constexpr std::size_t kCount = sizeof(float) * 24 * 128 * 64 / kBytes;
  std::vector<Aligned> memory(2 * kCount);
  Aligned *from = memory.data(), *to = in_place ? from : from + kCount;
  benchmark::DoNotOptimize(to);
  const volatile float half = 0.5;
  for ([[maybe_unused]] auto iteration : state) {
    const float decay = half;
    for (std::size_t i = 0; i < kCount; ++i) to[i].values = from[i].values * decay;
    benchmark::ClobberMemory();
  }
}

}  // namespace

void register_floors() {
  for (auto* floor : {benchmark::RegisterBenchmark("floor/multiply_add", multiply_add),
                      benchmark::RegisterBenchmark("floor/state_in_place", decay_state, true),
                      benchmark::RegisterBenchmark("floor/state_apart", decay_state, false)}) {
    floor->UseRealTime()->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace mambacheck::bench
