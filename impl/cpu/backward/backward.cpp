#include "cpu/backward/backward.hpp"

#include <algorithm>
#include <cmath>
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
// A span is the chunks whose states are kept at one time: those that fit in so many bytes, or the
// square root of their number if that is more. Earlier spans keep their first state only, and go
// forward a second time.
constexpr Index kSpanBytes = 8 << 20;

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

// One thread's memory, and the order in which it takes one head through one sequence.
template <class Real>
class Worker {
 public:
  Worker(const ScanCall& scan, const AnyScan& gradient, Totals<Real>& totals, Index longest)
      : chunk_tokens_(std::clamp<Index>(kChunkRows / scan.R, 1, longest)),
        span_(span_of(scan, divide_up(longest, chunk_tokens_))),
        totals_(totals),
        pass_(scan, gradient, chunk_tokens_),
        form_(scan, chunk_tokens_),
        values_(scan, chunk_tokens_),
        keys_(scan, chunk_tokens_),
        steps_(chunk_tokens_),
        states_(scan),
        spans_(scan, divide_up(longest, chunk_tokens_ * span_)),
        chunks_(scan, span_ + 1),
        sums_(pass_.all_sums.rows, pass_.all_sums.columns) {}

  void run(Index task, const Segment& segment) {
    const Index head = task % pass_.scan.H;
    task_ = task;
    segment_ = &segment;
    set_zero(sums_);
    if (segment.length > 0) {
      pass_.head.read_parameters(pass_.scan, head);
      reverse_segment();
    } else {
      copy_state(pass_.scan, head, {&pass_.gradient.final, segment.final.index},
                 {&pass_.gradient.initial, segment.initial.index});
    }
    totals_.add_parameters(task, sums_);
  }

 private:
  static Index span_of(const Scan& scan, Index chunks) {
    const Index bytes = scan.N * round_up(scan.P, kLanes<float>) * Index{sizeof(Real)};
    const auto root = static_cast<Index>(std::sqrt(chunks));
    return std::min(chunks, std::max(root, kSpanBytes / bytes));
  }

  [[nodiscard]] Index chunk_count() const { return divide_up(segment_->length, chunk_tokens_); }
  [[nodiscard]] TokenRange range_of(Index chunk) const {
    return range_at(*segment_, chunk * chunk_tokens_, chunk_tokens_);
  }
  [[nodiscard]] Slices gradient_of(const State& state) const {
    return {{&state, segment_->initial.index}, pass_.head.index};
  }

  // Also tells the prefetcher which chunk comes next.
  void prepare(Index chunk, Index next) {
    pass_.chunk.select(range_of(chunk));
    pass_.chunk.prepare(pass_.head);
    pass_.chunk.prefetcher.clear();
    if (next < 0 || next >= chunk_count()) return;
    const TokenRange range = range_of(next);
    const Index head = pass_.head.index, P = pass_.scan.P;
    Prefetcher& prefetcher = pass_.chunk.prefetcher;
    if (next > chunk) return prefetcher.add(tokens_of(pass_.scan.x, range, head), range.count, P);
    for (const View* view : {&pass_.scan.x, &pass_.gradient.out, &pass_.gradient.x}) {
      prefetcher.add(tokens_of(*view, range, head), range.count, P);
    }
    prefetcher.add(gates_of(pass_.scan, range, head), range.count, P);
    prefetcher.add(gates_of(pass_.gradient, range, head), range.count, P);
    for (const View* view : {&pass_.scan.angle, &pass_.gradient.angle}) {
      prefetcher.add(slice(*view, {range.batch, range.begin, head}, 1, 3), range.count,
                     pass_.scan.S);
    }
  }

  void reverse_segment() {
    Head<Real>& head = pass_.head;
    const Index spans = divide_up(chunk_count(), span_);
    read_angle(segment_->initial, head);
    spans_.save_angle(0, head);
    prepare(0, -1);
    states_.read_h(segment_->initial, pass_.chunk.tap()[0], head);
    spans_.restore_angle(0, head);

    for (Index span = 0; span < spans; ++span) {
      spans_.save_angle(span, head);
      scale_rows(head.h, Real{1}, spans_.h(span));
      for (Index chunk = span * span_; span + 1 < spans && chunk < (span + 1) * span_; ++chunk) {
        prepare(chunk, chunk + 1);
        form_.skip(pass_.chunk, head.h, head.h);
      }
    }
    for (Index span = spans - 1; span >= 0; --span) reverse_span(span);
  }

  void reverse_span(Index span) {
    Head<Real>& head = pass_.head;
    const Index first = span * span_, count = std::min(span_, chunk_count() - first);
    const auto h = [&](Index i) { return i == 0 ? spans_.h(span) : chunks_.h(i); };
    spans_.restore_angle(span, head);
    for (Index i = 0; i < count; ++i) {
      chunks_.save_angle(i, head);
      prepare(first + i, first + i + 1);
      form_.skip(pass_.chunk, h(i), h(i + 1));
    }
    if (pass_.chunk.range().ends_segment) {
      states_.read_final(pass_, gradient_of(pass_.gradient.final), h(count));
    }
    for (Index i = count - 1; i >= 0; --i) {
      chunks_.restore_angle(i, head);
      prepare(first + i, first + i - 1);
      if (i > 0) {
        const Matrix<Real> next = h(i - 1);
        pass_.chunk.prefetcher.add(slice_of(next), next.rows, next.columns);
      }
      reverse_chunk(first + i, h(i));
    }
  }

  void reverse_chunk(Index chunk, Matrix<Real> h) {
    const State none;
    const bool last = pass_.chunk.range().ends_segment;
    const Slices given = gradient_of(last ? pass_.gradient.final : none);
    set_zero(pass_.all_sums);
    form_.compute_mask(pass_.chunk);
    if (values_.needs_y(pass_.scan)) form_.read_out(pass_.chunk, h);
    values_.read_output(pass_);
    form_.reverse(pass_, h);

    states_.add_last_key(pass_, given);
    if (pass_.scan.is_mamba3()) keys_.turn_back(pass_);
    states_.add_last_write(pass_, given);
    if (present(pass_.scan.B_bias)) keys_.sum_biases(pass_);
    values_.write_input(pass_, given.v);
    steps_.write_chunk(pass_);
    if (chunk == 0) {
      const Slices initial(segment_->initial, pass_.head.index);
      steps_.write_first(
          pass_, states_.write_initial(pass_, initial, gradient_of(pass_.gradient.initial)));
    }

    totals_.add_keys(task_, chunk_count() - chunk, pass_);
    for (Index i = 0; i < sums_.rows; ++i) {
      const Real* terms = pass_.all_sums[i];
      double* sums = sums_[i];
      for_padded<Real>(sums_.columns, [=](Index j) { sums[j] += terms[j]; });
    }
  }

  Index chunk_tokens_, span_;
  Totals<Real>& totals_;
  Index task_ = 0;
  const Segment* segment_ = nullptr;
  Pass<Real> pass_;
  ReverseForm<Real> form_;
  ReverseValues<Real> values_;
  ReverseKeys<Real> keys_;
  ReverseSteps<Real> steps_;
  ReverseStates<Real> states_;
  Checkpoints<Real> spans_, chunks_;
  Buffer<double> sums_;  // of the parameters' gradients, over the task's chunks
};

}  // namespace

template <class Real>
void run_backward(const Backward& call) {
  const ScanCall scan = {call.scan, MC_PARALLEL, !call.scan.dense};
  const std::vector<Segment> segments = sequences_of(scan);
  Index longest = 1;
  for (const Segment& segment : segments) longest = std::max(longest, segment.length);
  Totals<Real> totals(scan, call.gradient);
  const Index threads = threads_for(7 * scan.b * scan.T * scan.R * scan.H * scan.N * scan.P);
  share_tasks(scan.n * scan.H, threads, [&](Tasks& tasks) {
    Worker<Real> worker(scan, call.gradient, totals, longest);
    while (const auto task = tasks.next()) {
      try {
        worker.run(*task, segments[*task / scan.H]);
      } catch (...) {
        totals.abandon(*task);
        throw;
      }
    }
  });
  totals.write_parameters();
}

template void run_backward<float>(const Backward&);
template void run_backward<double>(const Backward&);

}  // namespace mambacheck::impl::cpu
