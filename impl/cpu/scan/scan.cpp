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

namespace mambacheck::impl::cpu {
namespace {

// Tokens times rank. The work within a chunk grows with it, and the traffic of the state shrinks.
constexpr Index kChunkRows = 32;
// The states that a thread works on in turn should stay in its second-level cache.
constexpr Index kStateBytesPerThread = 256 << 10;
// Reading and writing a state costs about as much as so many tokens.
constexpr Index kTokensPerState = 8;

Index offset_at(const View& offsets, Index i) {
  const char* entry = slice(offsets, {i}, 0).data;
  if (offsets.type == Type::i32) return *reinterpret_cast<const std::int32_t*>(entry);
  return *reinterpret_cast<const std::int64_t*>(entry);
}

// One thread's memory. It takes a block of heads through a segment together, chunk by chunk, so
// that they share the reading of B, C and the angles.
template <class Real, class Form>
class Worker {
 public:
  Worker(const ScanCall& scan, Index chunk_tokens)
      : scan_(scan),
        chunk_tokens_(chunk_tokens),
        chunk_(scan, chunk_tokens),
        form_(scan, chunk_tokens),
        states_(scan) {}

  void run(const Segment& segment, Index first_head, Index end_head) {
    if (segment.length == 0) {
      for (Index h = first_head; h < end_head; ++h)
        copy_state(scan_, h, segment.initial, segment.final);
      return;
    }
    // With one chunk, each head is done before the next begins.
    const Index slots = segment.length > chunk_tokens_ ? end_head - first_head : 1;
    while (std::ssize(heads_) < slots) heads_.emplace_back(scan_);

    for (Index done = 0; done < segment.length; done += chunk_tokens_) {
      const Index count = std::min(chunk_tokens_, segment.length - done);
      const bool first = done == 0, last = done + count == segment.length;
      chunk_.select({segment.batch, segment.begin + done, count, last});
      for (Index h = first_head; h < end_head; ++h) {
        Head<Real>& head = heads_[(h - first_head) % slots];
        if (first) {
          head.read_parameters(scan_, h);
          states_.read_angle(segment.initial, head);
        }
        chunk_.prepare(head);
        if (first) states_.read_h(segment.initial, chunk_.tap()[0], head);
        form_.advance(chunk_, head.h);
        chunk_.finish(head);
        if (last) states_.write_all(chunk_, head, segment.final);
      }
    }
  }

 private:
  const ScanCall& scan_;
  Index chunk_tokens_;
  Chunk<Real> chunk_;
  Form form_;
  StateTransfer<Real> states_;
  std::vector<Head<Real>> heads_;
};

// A head's arithmetic does not depend on its block, so neither do the bits on the thread count.
template <class Real, class Form>
void run_form(const ScanCall& scan, std::span<const Segment> segments) {
  Index longest = 1, rows = 0;
  for (const Segment& segment : segments) {
    longest = std::max(longest, segment.length);
    rows += segment.length * scan.R + kTokensPerState;
  }
  const Index chunk_tokens = std::clamp<Index>(kChunkRows / scan.R, 1, longest);
  const Index threads = threads_for(2 * rows * scan.H * scan.N * scan.P);
  const Index state_bytes = scan.H * scan.N * scan.P * Index{sizeof(Real)};
  const Index blocks =
      std::min(scan.H, round_up(divide_up(state_bytes, kStateBytesPerThread), threads));

  share_tasks(std::ssize(segments) * blocks, threads, [&](Tasks& tasks) {
    Worker<Real, Form> worker(scan, chunk_tokens);
    while (const auto task = tasks.next()) {
      const Index block = *task % blocks;
      worker.run(segments[*task / blocks], block * scan.H / blocks, (block + 1) * scan.H / blocks);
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
  if (scan.path == MC_PARALLEL) return run_form<Real, ParallelForm<Real>>(scan, segments);
  run_form<Real, RecurrentForm<Real>>(scan, segments);
}

template void run_scan<float>(const ScanCall&, std::span<const Segment>);
template void run_scan<double>(const ScanCall&, std::span<const Segment>);

}  // namespace mambacheck::impl::cpu
