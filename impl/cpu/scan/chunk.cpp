#include "cpu/scan/chunk.hpp"

#include <algorithm>
#include <utility>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
Chunk<Real>::Chunk(const ScanCall& scan, Index most_tokens)
    : B(most_tokens * scan.R, scan.N),
      C(B.rows, scan.N),
      x(B.rows, scan.P),
      y(B.rows, scan.P),
      scan_(scan),
      phase_(scan, most_tokens),
      dt_(1, most_tokens + 1),
      alpha_(1, most_tokens),
      gamma_(1, most_tokens + 1),
      tap_(1, most_tokens + 1),
      B_buffer_(B.rows, scan.N),
      C_buffer_(B.rows, scan.N),
      v_buffer_(most_tokens, scan.P),
      z_buffer_(most_tokens, scan.P),
      group_B_(scan.R),
      group_C_(scan.R) {}

template <class Real>
void Chunk<Real>::select(const TokenRange& range, bool with_C) {
  with_C_ = with_C;
  range_ = range;
  group_ = -1;
}

template <class Real>
void Chunk<Real>::prepare(Head<Real>& head) {
  if (scan_.is_mamba3()) {
    prepare_weights(head.index);
    prepare_keys(head);
  } else {
    prepare_mamba2(head);
  }
  prepare_values(head);
}

template <class Real>
void Chunk<Real>::expect(const TokenRange& range, Index head) {
  prefetcher.clear();
  for (const View* series : {&scan_.dt, &scan_.adt, &scan_.lam}) {
    prefetcher.add(series_of(*series, range, head), 1, range.count + 1);
  }
  prefetcher.add(gates_of(scan_, range, head), range.count, scan_.P);
  for (Index r = 0; r < stored_ranks(scan_); ++r) {
    prefetcher.add(tokens_of(scan_.x, range, head, r), range.count, scan_.P);
    prefetcher.add(tokens_of(scan_.out, range, head, r), range.count, scan_.P);
  }
  // Within a chunk, the head before may have had the same group.
  if (range.begin == range_.begin && group_of(head) == group_of(head - 1)) return;
  for (Index r = 0; r < rank(); ++r) {
    prefetcher.add(tokens_of(scan_.B, range, group_of(head), r), range.count, scan_.N);
    prefetcher.add(tokens_of(scan_.C, range, group_of(head), r), range.count, scan_.N);
  }
}

template <class Real>
void Chunk<Real>::prepare_weights(Index head) {
  const Index count = tokens() + (range_.ends_segment ? 0 : 1);
  read(series_of(scan_.dt, range_, head), dt_.column_range(0, count));
  read(series_of(scan_.adt, range_, head), alpha_.column_range(0, tokens()));
  read(series_of(scan_.lam, range_, head), gamma_.column_range(0, count));

  // So far, alpha holds adt and gamma holds lam.
  const double* dt = dt_.data;
  Real* alpha = alpha_.data;
  Real* gamma = gamma_.data;
  Real* tap = tap_.data;
  for_padded<Real>(tokens(), [=](Index t) { alpha[t] = exponential(alpha[t]); });
  if (scan_.lam_is_logit) {
    for_padded<Real>(count, [=](Index t) {
      tap[t] = sigmoid(-gamma[t]) * static_cast<Real>(dt[t]);
      gamma[t] = sigmoid(gamma[t]) * static_cast<Real>(dt[t]);
    });
  } else {
    for_padded<Real>(count, [=](Index t) {
      tap[t] = (1 - gamma[t]) * static_cast<Real>(dt[t]);
      gamma[t] *= static_cast<Real>(dt[t]);
    });
  }
  if (range_.ends_segment) tap[tokens()] = 0;
}

template <class Real>
void Chunk<Real>::prepare_keys(Head<Real>& head) {
  const bool same_angles = group_ >= 0 && scan_.angle.stride[2] == 0;
  if (!same_angles) phase_.read_rates(range_.batch, range_.begin, tokens(), head.index);
  phase_.advance(dt_.data, head.angle.data);

  const Index group = group_of(head.index);
  for (Index r = 0; r < rank(); ++r) {
    if (group != group_) {
      group_B_[r] = view_or_read(tokens_of(scan_.B, range_, group, r), rank_rows(B_buffer_, r));
    }
    phase_.turn(group_B_[r], head.B_bias[r], rank_rows(B, r));
    if (!with_C_) continue;
    if (group != group_) {
      group_C_[r] = view_or_read(tokens_of(scan_.C, range_, group, r), rank_rows(C_buffer_, r));
    }
    phase_.turn(group_C_[r], head.C_bias[r], rank_rows(C, r));
  }
  group_ = group;
}

template <class Real>
void Chunk<Real>::prepare_mamba2(const Head<Real>& head) {
  read(series_of(scan_.dt, range_, head.index), dt_.column_range(0, tokens()));
  const double A = head.A, bias = head.dt_bias;
  double* dt = dt_.data;
  Real* alpha = alpha_.data;
  Real* gamma = gamma_.data;
  for_padded<double>(tokens(), [=](Index t) { dt[t] = softplus(dt[t] + bias); });
  for_padded<Real>(tokens(), [=](Index t) {
    alpha[t] = exponential(static_cast<Real>(A * dt[t]));
    gamma[t] = static_cast<Real>(dt[t]);
  });
  std::fill_n(tap_.data, tokens() + 1, Real{0});

  const Index group = group_of(head.index);
  keys_changed_ = std::exchange(group_, group) != group;
  if (!keys_changed_) return;
  read(tokens_of(scan_.B, range_, group), all_rows(B));
  if (with_C_) read(tokens_of(scan_.C, range_, group), all_rows(C));
}

template <class Real>
void Chunk<Real>::prepare_values(const Head<Real>& head) {
  if (scan_.dense) {
    for (Index r = 0; r < rank(); ++r) {
      read(tokens_of(scan_.x, range_, head.index, r), rank_rows(x, r));
    }
  } else {
    v_ = view_or_read(tokens_of(scan_.x, range_, head.index), v_buffer_.row_range(0, tokens()));
    head.spread_over_ranks(v_, x);
  }
}

template <class Real>
void Chunk<Real>::last_unturned_B(const Head<Real>& head, Matrix<Real> to) const {
  for (Index r = 0; r < rank(); ++r) {
    add_rows(group_B_[r].row_range(tokens() - 1, 1), head.B_bias.row_range(r, 1),
             to.row_range(r, 1));
  }
}

// Leaves the sum over the ranks so far in each token's first row of y.
template <class Real>
void Chunk<Real>::finish_rank(const Head<Real>& head, Index r, Matrix<Real> z) {
  const Index P = scan_.P, R = rank();
  const Real* skip = head.skip.data;
  const Real* mimo_z = head.mimo_z[r];
  const Real* mimo_out = head.mimo_out[r];
  for (Index t = 0; t < tokens(); ++t) {
    const Real* input = x[t * R + r];
    Real* row = y[t * R + r];
    Real* sum = y[t * R];
    if (present(scan_.D)) for_padded<Real>(P, [=](Index p) { row[p] += skip[p] * input[p]; });
    if (present(scan_.norm)) rms_norm(row, head.norm.data, P, scan_.eps);
    if (present(scan_.z)) {
      const Real* gate = z[t];
      for_padded<Real>(P, [=](Index p) { row[p] *= silu(gate[p] * mimo_z[p]); });
    }
    if (r > 0) {
      for_padded<Real>(P, [=](Index p) { sum[p] += row[p] * mimo_out[p]; });
    } else if (present(scan_.mimo_out)) {
      for_padded<Real>(P, [=](Index p) { sum[p] *= mimo_out[p]; });
    }
  }
}

template <class Real>
void Chunk<Real>::finish(const Head<Real>& head) {
  if (!scan_.dense) {
    Matrix<Real> z = z_buffer_.row_range(0, tokens());
    if (present(scan_.z)) z = view_or_read(gates_of(scan_, range_, head.index), z);
    for (Index r = 0; r < rank(); ++r) finish_rank(head, r, z);
  }
  for (Index r = 0; r < stored_ranks(scan_); ++r) {
    write(rank_rows(y, r), tokens_of(scan_.out, range_, head.index, r));
  }
}

template class Chunk<float>;
template class Chunk<double>;

}  // namespace mambacheck::impl::cpu
