#include "cpu/backward/steps.hpp"

#include <utility>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
ReverseSteps<Real>::ReverseSteps(Index most_tokens) : dt_(1, most_tokens), lam_(1, most_tokens) {}

template <class Real>
void ReverseSteps<Real>::write_chunk(Pass<Real>& pass) {
  if (!pass.scan.is_mamba3()) return write_mamba2(pass);
  const TokenRange& range = pass.chunk.range();
  write(pass.dadt.column_range(0, range.count),
        series_of(pass.gradient.adt, range, pass.head.index));
  pass.dgamma.data[range.count] = std::exchange(held_dgamma_, pass.dgamma.data[0]);
  pass.dturn.data[range.count] = std::exchange(held_dturn_, pass.dturn.data[0]);
  write_tokens(pass, 1, range.count - (range.ends_segment ? 1 : 0), pass.dnext_tap.data);
}

template <class Real>
void ReverseSteps<Real>::write_first(Pass<Real>& pass, double dtap) {
  if (pass.scan.is_mamba3()) write_tokens(pass, 0, 1, &dtap);
}

template <class Real>
void ReverseSteps<Real>::write_tokens(Pass<Real>& pass, Index first, Index count,
                                      const double* dtap) {
  TokenRange range = pass.chunk.range();
  range.begin += first;
  const Index head = pass.head.index;
  read(series_of(pass.scan.dt, range, head), dt_.column_range(0, count));
  read(series_of(pass.scan.lam, range, head), lam_.column_range(0, count));
  const double *dgamma = pass.dgamma.data + first, *dturn = pass.dturn.data + first;
  double *dt = dt_.data, *lam = lam_.data;
  const auto finish = [=](Index t, double own, double rest, double slope) {
    lam[t] = dt[t] * (dgamma[t] - dtap[t]) * slope;
    dt[t] = dgamma[t] * own + dtap[t] * rest + dturn[t];
  };
  if (pass.scan.lam_is_logit) {
    for_lanes(count, [=](Index t) {
      const auto [own, rest] = sigmoids(lam[t]);
      finish(t, own, rest, own * rest);
    });
  } else {
    for (Index t = 0; t < count; ++t) finish(t, lam[t], 1 - lam[t], 1);
  }
  write(dt_.column_range(0, count), series_of(pass.gradient.dt, range, head));
  write(lam_.column_range(0, count), series_of(pass.gradient.lam, range, head));
}

template <class Real>
void ReverseSteps<Real>::write_mamba2(Pass<Real>& pass) {
  const TokenRange& range = pass.chunk.range();
  const Matrix<double> row = dt_.column_range(0, range.count);
  read(series_of(pass.scan.dt, range, pass.head.index), row);
  const double *dgamma = pass.dgamma.data, *dadt = pass.dadt.data;
  const double A = pass.head.A, bias = pass.head.dt_bias;
  double* dt = row.data;
  for_padded<double>(range.count,
                     [=](Index t) { dt[t] = (dgamma[t] + A * dadt[t]) * sigmoid(dt[t] + bias); });
  write(row, series_of(pass.gradient.dt, range, pass.head.index));
  *pass.sums.A.data = static_cast<Real>(dot(dadt, pass.chunk.dt(), range.count));
  *pass.sums.dt_bias.data = static_cast<Real>(sum_of(dt, range.count));
}

template class ReverseSteps<float>;
template class ReverseSteps<double>;

}  // namespace mambacheck::impl::cpu
