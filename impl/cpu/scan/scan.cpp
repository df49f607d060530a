#include "cpu/scan/scan.hpp"

#include <algorithm>

#include "common/bind.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/mamba1.hpp"
#include "cpu/scan/mamba2_step.hpp"
#include "cpu/scan/parallel.hpp"
#include "cpu/scan/recurrent.hpp"
#include "cpu/scan/state.hpp"
#include "cpu/scan/step.hpp"
#include "cpu/scan/workers.hpp"

namespace mambacheck::impl::cpu {
namespace {

// The states that a thread works on in turn should stay in its second-level cache.
constexpr Index kStateBytesPerThread = 384 << 10;
// Reading and writing a state costs about as much as so many tokens.
constexpr Index kTokensPerState = 8;

Index offset_at(const View& offsets, Index i) {
  const char* entry = slice(offsets, {i}, 0).data;
  if (offsets.type == Type::i32) return *reinterpret_cast<const std::int32_t*>(entry);
  return *reinterpret_cast<const std::int64_t*>(entry);
}

// A head's arithmetic does not depend on its block, so neither do the bits on the thread count.
template <class Real, class Worker>
void run_workers(const ScanCall& scan, std::span<const Segment> segments) {
  Index longest = 1, rows = 0;
  for (const Segment& segment : segments) {
    longest = std::max(longest, segment.length);
    rows += segment.length * scan.R + kTokensPerState;
  }
  const Index threads = threads_for(2 * rows * scan.H * scan.N * scan.P);
  const Index state_bytes = scan.H * scan.N * scan.P * Index{sizeof(Real)};
  const Index blocks =
      std::min(scan.H, round_up(divide_up(state_bytes, kStateBytesPerThread), threads));

  share_tasks(std::ssize(segments) * blocks, threads, [&](Tasks& tasks) {
    Worker worker(scan, longest);
    while (const auto index = tasks.next()) {
      const Index block = *index % blocks;
      const Task task = {segments[*index / blocks], block * scan.H / blocks,
                         (block + 1) * scan.H / blocks};
      if (task.segment.length > 0) {
        worker.run(task);
        continue;
      }
      for (Index h = task.first_head; h < task.end_head; ++h) {
        copy_state(scan, h, task.segment.initial, task.segment.final);
      }
    }
  });
}

}  // namespace

std::vector<Segment> sequences_of(const Scan& scan) {
  const bool packed = present(scan.cu_seqlens);
  std::vector<Segment> sequences;
  sequences.reserve(scan.n);
  for (Index i = 0; i < scan.n; ++i) {
    const Index begin = packed ? offset_at(scan.cu_seqlens, i) : 0;
    const Index end = packed ? offset_at(scan.cu_seqlens, i + 1) : scan.T;
    if (end < begin || (i == 0 && begin != 0) || (i == scan.n - 1 && end != scan.T)) {
      throw Refusal(MC_INVALID, "tensor 'cu_seqlens' must start at 0, never fall, and end at T");
    }
    sequences.push_back({packed ? 0 : i, begin, end - begin, {&scan.initial, i}, {&scan.final, i}});
  }
  return sequences;
}

template <class Real>
void run_scan(const ScanCall& scan, std::span<const Segment> segments) {
  if (scan.selection.generation == Generation::mamba1) {
    run_mamba1_scan<Real>(scan, segments);
  } else if (DirectStep<Real>::applies(scan)) {
    scan.is_mamba3() ? run_workers<Real, StepWorker<Real>>(scan, segments)
                     : run_workers<Real, Mamba2StepWorker<Real>>(scan, segments);
  } else if (scan.path == MC_PARALLEL) {
    run_workers<Real, ChunkWorker<Real, ParallelForm<Real>>>(scan, segments);
  } else {
    run_workers<Real, ChunkWorker<Real, RecurrentForm<Real>>>(scan, segments);
  }
}

template void run_scan<float>(const ScanCall&, std::span<const Segment>);
template void run_scan<double>(const ScanCall&, std::span<const Segment>);

}  // namespace mambacheck::impl::cpu
