#pragma once

#include <condition_variable>
#include <limits>
#include <mutex>
#include <vector>

#include "cpu/backward/pass.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {

// The gradients that several threads add to: those of B and C over a group's heads, and those of
// the parameters over the sequences. Each term waits for the one before it, so the bits do not
// depend on the threads. That cannot deadlock, as the work is handed out in the same order.
template <class Real>
class Totals {
 public:
  Totals(const Scan& scan, const AnyScan& gradient)
      : scan_(scan),
        gradient_(gradient),
        heads_in_group_(scan.H / scan.G),
        B_(heads_in_group_ > 1 ? scan.b * scan.G * scan.T * scan.R : 0, scan.N),
        C_(B_.rows, scan.N),
        parameters_(scan.H * Sums::rows(scan), Sums::columns(scan)),
        progress_(scan.n * scan.H) {
    set_zero(parameters_);
  }

  // For each chunk of a sequence and head, with `done` counting them from 1. It spoils dB and dC.
  void add_keys(Index sequence, Index done, Pass<Real>& pass) {
    const Index task = sequence * scan_.H + pass.head.index;
    const Index place = pass.head.index % heads_in_group_;
    if (place > 0) await(task - 1, done);
    add_chunk(pass, place, pass.dB, B_, gradient_.B);
    add_chunk(pass, place, pass.dC, C_, gradient_.C);
    announce(task, done);
  }

  // Once for each sequence and head, at the end.
  void add_parameters(Index sequence, Index head, Matrix<double> sums) {
    const Index task = sequence * scan_.H + head;
    if (sequence > 0) await(task - scan_.H, kFinished);
    const Matrix<double> total = parameters_of(head);
    add_rows(total, sums, total);
    announce(task, kFinished);
  }

  // For a thread that failed, so that no other waits for it.
  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    progressed_.notify_all();
  }

  // After all threads have finished.
  void write_parameters() const {
    for (Index head = 0; head < scan_.H; ++head) {
      const Sums sums(scan_, parameters_of(head));
      write(sums.B_bias, slice(gradient_.B_bias, {head}, 1, 2));
      write(sums.C_bias, slice(gradient_.C_bias, {head}, 1, 2));
      write(sums.mimo_x, slice(gradient_.mimo_x, {head}, 1, 2));
      write(sums.mimo_z, slice(gradient_.mimo_z, {head}, 1, 2));
      write(sums.mimo_out, slice(gradient_.mimo_out, {head}, 1, 2));
      write(sums.A, slice(gradient_.selection.A, {head}, 0));
      write(sums.dt_bias, slice(gradient_.selection.dt_bias, {head}, 0));
      const bool one_skip = gradient_.D.stride[1] == 0;
      if (one_skip) *sums.skip.data = sum_of(sums.skip.data, scan_.P);
      write(sums.skip.column_range(0, one_skip ? 1 : scan_.P), slice(gradient_.D, {head}, 1));
    }
  }

 private:
  using Sums = ParameterSums<double>;
  static constexpr Index kFinished = std::numeric_limits<Index>::max();

  [[nodiscard]] Matrix<double> parameters_of(Index head) const {
    return parameters_.row_range(head * Sums::rows(scan_), Sums::rows(scan_));
  }

  // The group's first head starts the sum, and its last one hands it to the caller.
  void add_chunk(const Pass<Real>& pass, Index place, Matrix<Real> own, Matrix<Real> all,
                 const View& wanted) const {
    const Chunk<Real>& chunk = pass.chunk;
    const TokenRange& range = chunk.range();
    const Index group = chunk.group_of(pass.head.index);
    const bool last = place + 1 == heads_in_group_;
    own = chunk.all_rows(own);
    if (heads_in_group_ > 1) {
      const Index token = (range.batch * scan_.G + group) * scan_.T + range.begin;
      const Matrix<Real> sum = chunk.rows_of(all, token, range.count);
      place == 0 ? scale_rows(own, Real{1}, sum) : add_rows(sum, own, last ? own : sum);
    }
    for (Index r = 0; last && r < scan_.R; ++r) {
      write(chunk.rank_rows(own, r), tokens_of(wanted, range, group, r));
    }
  }

  void await(Index task, Index done) {
    std::unique_lock lock(mutex_);
    progressed_.wait(lock, [&] { return abandoned_ || progress_[task] >= done; });
  }
  void announce(Index task, Index done) {
    const std::lock_guard lock(mutex_);
    progress_[task] = done;
    progressed_.notify_all();
  }

  const Scan& scan_;
  const AnyScan& gradient_;
  Index heads_in_group_;
  Buffer<Real> B_, C_;  // [b * G * T * R, N]
  Buffer<double> parameters_;
  std::vector<Index> progress_;  // of each sequence and head
  bool abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable progressed_;
};

}  // namespace mambacheck::impl::cpu
