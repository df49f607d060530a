#include "cpu/scan/step.hpp"

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/sweep.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/state.hpp"

namespace mambacheck::impl::cpu {
namespace {

// As the caller stores it: [P,N].
template <class Real>
std::optional<Matrix<Real>> callers_h(const Scan& scan, StateRef state, Index head) {
  return slice(state.tensors->h, {state.index, head}, 2, 3).as_padded_matrix<Real>(scan.P, scan.N);
}

}  // namespace

template <class Real>
bool DirectStep<Real>::applies(const ScanCall& scan) {
  return scan.T == 1 && !scan.dense && callers_h<Real>(scan, {&scan.initial, 0}, 0) &&
         callers_h<Real>(scan, {&scan.final, 0}, 0);
}

template <class Real>
DirectStep<Real>::DirectStep(const Scan& scan)
    : scan_(scan), B_(2 * scan.R, scan.N), weighted_x_(2 * scan.R, scan.P) {}

template <class Real>
void DirectStep<Real>::advance(Chunk<Real>& chunk, const Head<Real>& head, const Segment& segment) {
  const Real alpha = chunk.alpha()[0];
  const Index earlier = chunk.has_two_taps() ? 1 : 0;
  if (earlier > 0) {
    read_previous_token(segment.initial, head, alpha * chunk.tap()[0], chunk.rows_of(B_, 0),
                        chunk.rows_of(weighted_x_, 0));
  }
  scale_rows(chunk.B, Real{1}, chunk.rows_of(B_, earlier));
  scale_rows(chunk.x, chunk.gamma()[0], chunk.rows_of(weighted_x_, earlier));

  const Matrix<Real> before = callers_h<Real>(scan_, segment.initial, head.index).value();
  const Matrix<Real> after = callers_h<Real>(scan_, segment.final, head.index).value();
  const Matrix<Real> B = chunk.rows_of(B_, 0, 1 + earlier);
  if (chunk.rank() == 1) {
    return sweep_transposed<Real>({alpha, B, weighted_x_, chunk.C.data}, before, after,
                                  chunk.y.data);
  }
  multiply(transposed(weighted_x_), B, after, {before, &alpha});
  dot_rows(chunk.C, after, chunk.y);
}

template class DirectStep<float>;
template class DirectStep<double>;

}  // namespace mambacheck::impl::cpu
