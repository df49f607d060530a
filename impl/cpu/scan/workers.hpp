// A worker is one thread's memory, and the order in which it takes heads through a segment.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/scan.hpp"
#include "cpu/scan/state.hpp"
#include "cpu/scan/step.hpp"

namespace mambacheck::impl::cpu {

// A chunk's most tokens, and most tokens times rank. The work within a chunk grows with its size,
// and the traffic of the state shrinks.
inline constexpr Index kChunkTokens = 16, kChunkRows = 32;

// Consecutive heads of one segment.
struct Task {
  const Segment& segment;
  Index first_head, end_head;
};

// Takes a task's heads through the segment together, chunk by chunk, so that they share the reading
// of B, C and the angles.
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
      const TokenRange range = range_at(segment, done, chunk_tokens_);
      chunk_.select(range);
      for (Index h = first_head; h < end_head; ++h) {
        if (h + 1 < end_head) {
          chunk_.expect(range, h + 1);
        } else if (!range.ends_segment) {
          chunk_.expect(range_at(segment, done + range.count, chunk_tokens_), first_head);
        }
        run_head(segment, range, h, heads_[slots > 1 ? h - first_head : 0]);
      }
    }
  }

 private:
  void run_head(const Segment& segment, const TokenRange& range, Index index, Head<Real>& head) {
    const bool begins_segment = range.begin == segment.begin;
    if (begins_segment) {
      head.read_parameters(scan_, index);
      read_angle(segment.initial, head);
    }
    chunk_.prepare(head);
    if (begins_segment) states_.read_h(segment.initial, chunk_.tap()[0], head);
    form_.advance(chunk_, head.h);
    chunk_.finish(head);
    if (range.ends_segment) {
      states_.write_h(chunk_, head, segment.final);
      write_last_token(chunk_, head, segment.final);
    }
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

}  // namespace mambacheck::impl::cpu
