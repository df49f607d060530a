#include "cpu/scan/scan.hpp"

#include <algorithm>

#include "common/bind.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/parallel.hpp"
#include "cpu/scan/recurrent.hpp"
#include "cpu/scan/state.hpp"
#include "cpu/scan/step.hpp"

namespace mambacheck::impl::cpu {
namespace {

// A chunk's most tokens, and most tokens times rank. The work within a chunk grows with its size,
// and the traffic of the state shrinks.
constexpr Index kChunkTokens = 16, kChunkRows = 32;
// The states that a thread works on in turn should stay in its second-level cache.
constexpr Index kStateBytesPerThread = 384 << 10;
// Reading and writing a state costs about as much as so many tokens.
constexpr Index kTokensPerState = 8;

Index offset_at(const View& offsets, Index i) {
  const char* entry = slice(offsets, {i}, 0).data;
  if (offsets.type == Type::i32) return *reinterpret_cast<const std::int32_t*>(entry);
  return *reinterpret_cast<const std::int64_t*>(entry);
}

// Consecutive heads of one segment.
struct Task {
  const Segment& segment;
  Index first_head, end_head;
};

// One thread's memory. It takes a task's heads through the segment together, chunk by chunk, so
// that they share the reading of B, C and the angles.
template <class Real, class Form>
class ChunkWorker {
 public:
  ChunkWorker(const ScanCall& scan, Index longest)
      : scan_(scan),
        chunk_tokens_(std::clamp<Index>(kChunkRows / scan.R, 1, std::min(kChunkTokens, longest))),
        chunk_(scan, chunk_tokens_),
        form_(scan, chunk_tokens_),
        states_(scan) {}

  void run(const Task& task) {
    const auto& [segment, first_head, end_head] = task;
    // With one chunk, each head is done before the next begins.
    const Index slots = segment.length > chunk_tokens_ ? end_head - first_head : 1;
    while (std::ssize(heads_) < slots) heads_.emplace_back(scan_);

    for (Index done = 0; done < segment.length; done += chunk_tokens_) {
      const TokenRange range = range_at(segment, done);
      chunk_.select(range);
      for (Index h = first_head; h < end_head; ++h) {
        Head<Real>& head = heads_[slots > 1 ? h - first_head : 0];
        if (done == 0) {
          head.read_parameters(scan_, h);
          read_angle(segment.initial, head);
        }
        chunk_.prepare(head);
        if (done == 0) states_.read_h(segment.initial, chunk_.tap()[0], head);
        if (h + 1 < end_head) {
          chunk_.expect(range, h + 1);
        } else if (!range.ends_segment) {
          chunk_.expect(range_at(segment, done + range.count), first_head);
        }
        form_.advance(chunk_, head.h);
        chunk_.finish(head);
        if (range.ends_segment) {
          states_.write_h(chunk_, head, segment.final);
          write_last_token(chunk_, head, segment.final);
        }
      }
    }
  }

 private:
  [[nodiscard]] TokenRange range_at(const Segment& segment, Index done) const {
    const Index count = std::min(chunk_tokens_, segment.length - done);
    return {segment.batch, segment.begin + done, count, done + count == segment.length};
  }

  const ScanCall& scan_;
  Index chunk_tokens_;
  Chunk<Real> chunk_;
  Form form_;
  StateTransfer<Real> states_;
  std::vector<Head<Real>> heads_;
};

template <class Real>
class StepWorker {
 public:
  StepWorker(const ScanCall& scan, Index /*longest*/)
      : scan_(scan), chunk_(scan, 1), head_(scan), step_(scan) {}

  void run(const Task& task) {
    const Segment& segment = task.segment;
    chunk_.select({segment.batch, segment.begin, 1, true});
    for (Index h = task.first_head; h < task.end_head; ++h) {
      head_.read_parameters(scan_, h);
      read_angle(segment.initial, head_);
      chunk_.prepare(head_);
      step_.advance(chunk_, head_, segment);
      chunk_.finish(head_);
      write_last_token(chunk_, head_, segment.final);
    }
  }

 private:
  const ScanCall& scan_;
  Chunk<Real> chunk_;
  Head<Real> head_;
  DirectStep<Real> step_;
};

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
  if (scan.path == MC_PARALLEL) {
    run_workers<Real, ChunkWorker<Real, ParallelForm<Real>>>(scan, segments);
  } else if (DirectStep<Real>::applies(scan)) {
    run_workers<Real, StepWorker<Real>>(scan, segments);
  } else {
    run_workers<Real, ChunkWorker<Real, RecurrentForm<Real>>>(scan, segments);
  }
}

template void run_scan<float>(const ScanCall&, std::span<const Segment>);
template void run_scan<double>(const ScanCall&, std::span<const Segment>);

}  // namespace mambacheck::impl::cpu
