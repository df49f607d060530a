#include "cpu/scan/head.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

template <class Real>
Buffer<Real> ones(Index rows, Index columns) {
  Buffer<Real> buffer(rows, columns);
  std::fill_n(buffer.data, rows * buffer.stride, Real{1});
  return buffer;
}

}  // namespace

template <class Real>
Head<Real>::Head(const Scan& scan)
    : B_bias(scan.R, scan.N),
      C_bias(scan.R, scan.N),
      mimo_x(ones<Real>(scan.R, scan.P)),
      mimo_z(ones<Real>(scan.R, scan.P)),
      mimo_out(ones<Real>(scan.R, scan.P)),
      skip(1, scan.P),
      norm(1, scan.P),
      angle(1, scan.S),
      h(scan.N, scan.P) {}

template <class Real>
void Head<Real>::read_parameters(const ScanCall& scan, Index head) {
  index = head;
  const bool one_skip = scan.D.stride[1] == 0;
  read(slice(scan.D, {head}, 1), skip.column_range(0, one_skip ? 1 : scan.P));
  if (one_skip) std::fill_n(skip.data + 1, scan.P - 1, skip.data[0]);
  if (!scan.is_mamba3()) {
    read<double>(slice(scan.selection.A, {head}, 0), {&A, 1, 1, 1});
    read<double>(slice(scan.selection.dt_bias, {head}, 0), {&dt_bias, 1, 1, 1});
    if (scan.selection.A_is_log) A = -std::exp(A);
    return;
  }
  read(slice(scan.B_bias, {head}, 1, 2), B_bias);
  read(slice(scan.C_bias, {head}, 1, 2), C_bias);
  if (present(scan.mimo_x)) read(slice(scan.mimo_x, {head}, 1, 2), mimo_x);
  if (present(scan.mimo_z)) read(slice(scan.mimo_z, {head}, 1, 2), mimo_z);
  if (present(scan.mimo_out)) read(slice(scan.mimo_out, {head}, 1, 2), mimo_out);
  if (present(scan.norm)) read(slice(scan.norm, {head}, 1), norm);
}

template <class Real>
void Head<Real>::spread_over_ranks(Matrix<Real> v, Matrix<Real> x) const {
  const Index R = mimo_x.rows;
  for (Index t = 0; t < v.rows; ++t) {
    // The first rank comes last, so that one token's v may be the first row of x.
    for (Index r = R - 1; r >= 0; --r) {
      const Real* values = v[t];
      const Real* factors = mimo_x[r];
      Real* row = x[t * R + r];
      for_padded<Real>(v.columns, [=](Index p) { row[p] = values[p] * factors[p]; });
    }
  }
}

template struct Head<float>;
template struct Head<double>;

}  // namespace mambacheck::impl::cpu
