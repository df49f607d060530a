#include "cpu/scan/chunk.hpp"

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
      weights_(3, most_tokens + 1),
      group_B_(B.rows, scan.N),
      group_C_(B.rows, scan.N),
      v_(most_tokens, scan.P),
      z_(most_tokens, scan.P) {}

template <class Real>
void Chunk<Real>::select(const TokenRange& range) {
  range_ = range;
  group_ = -1;
}

template <class Real>
void Chunk<Real>::prepare(Head<Real>& head) {
  prepare_weights(head.index);
  prepare_keys(head);
  prepare_values(head);
}

template <class Real>
void Chunk<Real>::read_ranks(const View& view, Index head_or_group, Matrix<Real> to) const {
  for (Index r = 0; r < rank(); ++r) {
    read(slice(view, {range_.batch, range_.begin, head_or_group, r}, 1, 4),
         all_rows(to).every_nth_row(r, rank()));
  }
}

template <class Real>
void Chunk<Real>::prepare_weights(Index head) {
  const Index count = tokens() + (range_.ends_segment ? 0 : 1);
  const auto series = [&](const View& view) {
    return slice(view, {range_.batch, range_.begin, head}, 1);
  };
  read(series(scan_.dt), dt_.column_range(0, count));
  read(series(scan_.adt), weights_.row_range(0, 1).column_range(0, tokens()));
  read(series(scan_.lam), weights_.row_range(1, 1).column_range(0, count));

  const double* dt = dt_.data;
  Real* alpha = weights_[0];
  Real* gamma = weights_[1];
  Real* tap = weights_[2];
  for_lanes(tokens(), [=](Index t) { alpha[t] = exponential(alpha[t]); });
  if (scan_.lam_is_logit) {
    for_lanes(count, [=](Index t) {
      tap[t] = sigmoid(-gamma[t]) * static_cast<Real>(dt[t]);
      gamma[t] = sigmoid(gamma[t]) * static_cast<Real>(dt[t]);
    });
  } else {
    for_lanes(count, [=](Index t) {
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

  const Index group = head.index / (scan_.H / scan_.G);
  if (group != group_) {
    read_ranks(scan_.B, group, group_B_);
    read_ranks(scan_.C, group, group_C_);
    group_ = group;
  }
  for (Index t = 0; t < tokens(); ++t) {
    add_rows(rows_of(group_B_, t), head.B_bias, rows_of(B, t));
    add_rows(rows_of(group_C_, t), head.C_bias, rows_of(C, t));
    phase_.turn(t, rows_of(B, t));
    phase_.turn(t, rows_of(C, t));
  }
}

template <class Real>
void Chunk<Real>::prepare_values(const Head<Real>& head) {
  if (scan_.dense) return read_ranks(scan_.x, head.index, x);
  read(slice(scan_.x, {range_.batch, range_.begin, head.index}, 1, 4), v_.row_range(0, tokens()));
  for (Index t = 0; t < tokens(); ++t) head.spread_over_ranks(v_[t], rows_of(x, t));
}

template <class Real>
void Chunk<Real>::last_unturned_B(const Head<Real>& head, Matrix<Real> to) const {
  add_rows(rows_of(group_B_, tokens() - 1), head.B_bias, to);
}

// Leaves the sum over the ranks so far in the token's first row of y.
template <class Real>
void Chunk<Real>::finish_row(const Head<Real>& head, Index token, Index r) {
  const Index P = scan_.P;
  Real* sum = y[token * rank()];
  Real* row = y[token * rank() + r];
  if (present(scan_.D)) {
    const Real* input = x[token * rank() + r];
    for_lanes(P, [=, skip = head.skip](Index p) { row[p] += skip * input[p]; });
  }
  if (present(scan_.norm)) rms_norm(row, head.norm.data, P, scan_.eps);
  if (present(scan_.z)) {
    const Real* z = z_[token];
    const Real* factors = head.mimo_z[r];
    for_lanes(P, [=](Index p) { row[p] *= silu(z[p] * factors[p]); });
  }
  if (present(scan_.mimo_out)) {
    const Real* factors = head.mimo_out[r];
    for_lanes(P, [=](Index p) { sum[p] = row[p] * factors[p] + (r > 0 ? sum[p] : 0); });
  }
}

template <class Real>
void Chunk<Real>::finish(const Head<Real>& head) {
  if (present(scan_.z)) {
    read(slice(scan_.z, {range_.batch, range_.begin, head.index}, 1, 3), z_.row_range(0, tokens()));
  }
  for (Index t = 0; t < tokens(); ++t) {
    for (Index r = 0; r < rank(); ++r) finish_row(head, t, r);
  }
  for (Index r = 0; r < (scan_.dense ? rank() : 1); ++r) {
    write(all_rows(y).every_nth_row(r, rank()),
          slice(scan_.out, {range_.batch, range_.begin, head.index, r}, 1, 4));
  }
}

template class Chunk<float>;
template class Chunk<double>;

}  // namespace mambacheck::impl::cpu
