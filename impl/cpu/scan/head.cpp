#include "cpu/scan/head.hpp"

#include <algorithm>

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
      norm(1, scan.P),
      angle(1, scan.S),
      h(scan.N, scan.P) {}

template <class Real>
void Head<Real>::read_parameters(const Scan& scan, Index head) {
  index = head;
  read<Real>(slice(scan.D, {head}, 0), {&skip, 1, 1, 1});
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
