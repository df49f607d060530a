#include "cpu/backward/backward.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "cpu/backward/form.hpp"
#include "cpu/backward/keys.hpp"
#include "cpu/backward/pass.hpp"
#include "cpu/backward/states.hpp"
#include "cpu/backward/steps.hpp"
#include "cpu/backward/totals.hpp"
#include "cpu/backward/values.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/threads.hpp"

namespace mambacheck::impl::cpu {
namespace {

// A chunk's most tokens times rank.
constexpr Index kChunkRows = 32;
// The heads that go through the chunks together, to share B, C and the pages of the other tensors.
constexpr Index kBlockHeads = 4;
// A span is the chunks whose states are kept at one time: those that fit in so many bytes a head,
// or the square root of their number if that is more. Earlier spans keep their first state only,
// and go forward a second time.
constexpr Index kSpanBytes = 2 << 20;

// A head's h and angle at several tokens.
template <class Real>
class Checkpoints {
 public:
  Checkpoints(const Scan& scan, Index count)
      : N_(scan.N), h_(count * scan.N, scan.P), angles_(count, scan.S) {}

  [[nodiscard]] Matrix<Real> h(Index i) const { return h_.row_range(i * N_, N_); }
  void save_angle(Index i, const Head<Real>& head) {
    std::copy_n(head.angle.data, angles_.columns, angles_[i]);
  }
  void restore_angle(Index i, Head<Real>& head) const {
    std::copy_n(angles_[i], angles_.columns, head.angle.data);
  }

 private:
  Index N_;
  Buffer<Real> h_;
  Buffer<double> angles_;
};

// One thread's memory, and the order in which it takes a block of heads through one sequence.
template <class Real>
class Worker {
 public:
  Worker(const ScanCall& scan, const AnyScan& gradient, Totals<Real>& totals, Index longest)
      : scan_(scan),
        gradient_(gradient),
        totals_(totals),
        chunk_tokens_(std::clamp<Index>(kChunkRows / scan.R, 1, longest)),
        span_(span_of(scan, divide_up(longest, chunk_tokens_))),
        most_spans_(divide_up(longest, chunk_tokens_ * span_)),
        chunk_(scan, chunk_tokens_),
        form_(scan, chunk_tokens_),
        values_(scan, chunk_tokens_),
        keys_(scan, chunk_tokens_),
        states_(scan) {}

  void run(const Segment& segment, Index first_head, Index end_head) {
    segment_ = &segment;
    heads_ = end_head - first_head;
    while (std::ssize(lanes_) < heads_) lanes_.emplace_back(*this);
    for (Index i = 0; i < heads_; ++i) {
      lanes_[i].head.read_parameters(scan_, first_head + i);
      set_zero(lanes_[i].total_sums);
    }
    if (segment.length > 0) reverse_segment();
    for (Index i = 0; i < heads_; ++i) {
      if (segment.length == 0) {
        copy_state(scan_, first_head + i, {&gradient_.final, sequence()},
                   {&gradient_.initial, sequence()});
      }
      totals_.add_parameters(sequence(), first_head + i, lanes_[i].total_sums);
    }
  }

 private:
  // What one head of the block keeps from chunk to chunk.
  struct Lane : Pass<Real> {
    explicit Lane(Worker& worker)
        : Pass<Real>(worker.scan_, worker.gradient_, worker.chunk_, worker.chunk_tokens_),
          steps(worker.chunk_tokens_),
          spans(worker.scan_, worker.most_spans_),
          chunks(worker.scan_, worker.span_ + 1),
          total_sums(this->all_sums.rows, this->all_sums.columns) {}

    ReverseSteps<Real> steps;
    Checkpoints<Real> spans, chunks;
    Buffer<double> total_sums;
  };

  static Index span_of(const Scan& scan, Index chunks) {
    const Index bytes = scan.N * round_up(scan.P, kLanes<float>) * Index{sizeof(Real)};
    const auto root = static_cast<Index>(std::sqrt(chunks));
    return std::min(chunks, std::max(root, kSpanBytes / bytes));
  }

  [[nodiscard]] Index sequence() const { return segment_->initial.index; }
  [[nodiscard]] Index chunk_count() const { return divide_up(segment_->length, chunk_tokens_); }
  [[nodiscard]] TokenRange range_of(Index chunk) const {
    return range_at(*segment_, chunk * chunk_tokens_, chunk_tokens_);
  }
  [[nodiscard]] Slices part_of(const State& state, const Lane& lane) const {
    return {{&state, sequence()}, lane.head.index};
  }

  // Tells the prefetcher what follows lane i at this chunk.
  void expect(Index chunk, Index i, bool reverse) {
    Prefetcher& prefetcher = chunk_.prefetcher;
    prefetcher.clear();
    if (++i == heads_) i = 0, chunk += reverse ? -1 : 1;
    if (chunk < 0 || chunk >= chunk_count()) return;
    const TokenRange range = range_of(chunk);
    const Index head = lanes_[i].head.index, group = chunk_.group_of(head);
    const auto add_inputs = [&](const Scan& from) {
      prefetcher.add(tokens_of(from.x, range, head), range.count, scan_.P);
      prefetcher.add(slice(from.angle, {range.batch, range.begin, head}, 1, 3), range.count,
                     scan_.S);
      if (reverse) prefetcher.add(gates_of(from, range, head), range.count, scan_.P);
    };
    add_inputs(scan_);
    for (Index r = 0; r < scan_.R && (i == 0 || group != chunk_.group_of(head - 1)); ++r) {
      prefetcher.add(tokens_of(scan_.B, range, group, r), range.count, scan_.N);
      if (reverse) prefetcher.add(tokens_of(scan_.C, range, group, r), range.count, scan_.N);
    }
    if (!reverse) return;
    prefetcher.add(slice_of(lanes_[i].chunks.h(chunk % span_)), scan_.N, scan_.P);
    prefetcher.add(tokens_of(gradient_.out, range, head), range.count, scan_.P);
    add_inputs(gradient_);
  }

  // Calls visit(lane) for each head, with the chunk prepared for it.
  template <class Visit>
  void for_each_lane(Index chunk, bool reverse, Visit visit) {
    chunk_.select(range_of(chunk), reverse);
    for (Index i = 0; i < heads_; ++i) {
      chunk_.prepare(lanes_[i].head);
      expect(chunk, i, reverse);
      visit(lanes_[i]);
    }
  }

  void reverse_segment() {
    for (Index i = 0; i < heads_; ++i) {
      read_angle(segment_->initial, lanes_[i].head);
      lanes_[i].spans.save_angle(0, lanes_[i].head);
    }
    for_each_lane(0, false, [&](Lane& lane) {
      states_.read_h(segment_->initial, chunk_.tap()[0], lane.head);
      scale_rows(lane.head.h, Real{1}, lane.spans.h(0));
      lane.spans.restore_angle(0, lane.head);
    });
    const Index spans = divide_up(chunk_count(), span_);
    for (Index chunk = 0; chunk < (spans - 1) * span_; ++chunk) {
      const Index span = chunk / span_;
      for_each_lane(chunk, false, [&](Lane& lane) {
        form_.skip(chunk_, lane.spans.h(chunk % span_ == 0 ? span : span + 1),
                   lane.spans.h(span + 1));
        lane.spans.save_angle(span + 1, lane.head);
      });
    }
    for (Index span = spans - 1; span >= 0; --span) reverse_span(span);
  }

  void reverse_span(Index span) {
    const Index first = span * span_, count = std::min(span_, chunk_count() - first);
    const auto h = [&](Lane& lane, Index c) {
      return c == 0 ? lane.spans.h(span) : lane.chunks.h(c);
    };
    for (Index i = 0; i < heads_; ++i) {
      lanes_[i].spans.restore_angle(span, lanes_[i].head);
      lanes_[i].chunks.save_angle(0, lanes_[i].head);
    }
    for (Index c = 0; c < count; ++c) {
      for_each_lane(first + c, false, [&](Lane& lane) {
        form_.skip(chunk_, h(lane, c), h(lane, c + 1));
        lane.chunks.save_angle(c + 1, lane.head);
        if (!chunk_.range().ends_segment) return;
        states_.read_final(lane, part_of(gradient_.final, lane), h(lane, count));
      });
    }
    for (Index c = count - 1; c >= 0; --c) {
      for (Index i = 0; i < heads_; ++i) lanes_[i].chunks.restore_angle(c, lanes_[i].head);
      for_each_lane(first + c, true,
                    [&](Lane& lane) { reverse_chunk(lane, first + c, h(lane, c)); });
    }
  }

  void reverse_chunk(Lane& lane, Index chunk, Matrix<Real> h) {
    static constexpr State kNone;
    const Slices given = part_of(chunk_.range().ends_segment ? gradient_.final : kNone, lane);
    set_zero(lane.all_sums);
    form_.compute_mask(chunk_);
    if (values_.needs_y(scan_)) form_.read_out(chunk_, h);
    values_.read_output(lane);
    form_.reverse(lane, h);

    states_.add_last_key(lane, given);
    if (scan_.is_mamba3()) keys_.turn_back(lane);
    states_.add_last_write(lane, given);
    if (present(scan_.B_bias)) keys_.sum_biases(lane);
    values_.write_input(lane, given.v);
    lane.steps.write_chunk(lane);
    if (chunk == 0) {
      const double dtap = states_.write_initial(lane, part_of(scan_.initial, lane),
                                                part_of(gradient_.initial, lane));
      lane.steps.write_first(lane, dtap);
    }

    totals_.add_keys(sequence(), chunk_count() - chunk, lane);
    for (Index i = 0; i < lane.all_sums.rows; ++i) {
      const Real* terms = lane.all_sums[i];
      double* sums = lane.total_sums[i];
      for_padded<Real>(lane.all_sums.columns, [=](Index j) { sums[j] += terms[j]; });
    }
  }

  const ScanCall& scan_;
  const AnyScan& gradient_;
  Totals<Real>& totals_;
  Index chunk_tokens_, span_, most_spans_;
  const Segment* segment_ = nullptr;
  Index heads_ = 0;
  Chunk<Real> chunk_;
  ReverseForm<Real> form_;
  ReverseValues<Real> values_;
  ReverseKeys<Real> keys_;
  ReverseStates<Real> states_;
  std::deque<Lane> lanes_;
};

}  // namespace

// A head's arithmetic does not depend on its block, so neither do the bits on the thread count.
template <class Real>
void run_backward(const Backward& call) {
  const ScanCall scan = {call.scan, MC_PARALLEL, !call.scan.dense};
  const std::vector<Segment> segments = sequences_of(scan);
  Index longest = 1;
  for (const Segment& segment : segments) longest = std::max(longest, segment.length);
  const Index threads = threads_for(7 * scan.b * scan.T * scan.R * scan.H * scan.N * scan.P);
  const Index blocks = std::min(scan.H, round_up(divide_up(scan.H, kBlockHeads), threads));

  Totals<Real> totals(scan, call.gradient);
  share_tasks(scan.n * blocks, threads, [&](Tasks& tasks) {
    try {
      Worker<Real> worker(scan, call.gradient, totals, longest);
      while (const auto task = tasks.next()) {
        const Index block = *task % blocks;
        worker.run(segments[*task / blocks], block * scan.H / blocks,
                   (block + 1) * scan.H / blocks);
      }
    } catch (...) {
      totals.abandon();
      throw;
    }
  });
  totals.write_parameters();
}

template void run_backward<float>(const Backward&);
template void run_backward<double>(const Backward&);

}  // namespace mambacheck::impl::cpu
