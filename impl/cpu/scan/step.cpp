#include "cpu/scan/step.hpp"

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/sweep.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/state.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
bool DirectStep<Real>::applies(const ScanCall& scan) {
  const auto fits = [](const View& h) {
    return present(h) && h.type == kTypeOf<Real> && h.stride[3] == 1;
  };
  return scan.T == 1 && !scan.dense && fits(scan.initial.h) && fits(scan.final.h) &&
         (scan.R == 1 || scan.N % kLanes<Real> == 0);
}

template <class Real>
DirectStep<Real>::DirectStep(const Scan& scan)
    : scan_(scan), B_(2 * scan.R, scan.N), weighted_x_(2 * scan.R, scan.P) {}

template <class Real>
void DirectStep<Real>::advance(Chunk<Real>& chunk, const Head<Real>& head, const Segment& segment) {
  const Real alpha = chunk.alpha()[0];
  read_previous_token(segment.initial, head, alpha * chunk.tap()[0], chunk.rows_of(B_, 0),
                      chunk.rows_of(weighted_x_, 0));
  scale_rows(chunk.B, Real{1}, chunk.rows_of(B_, 1));
  scale_rows(chunk.x, chunk.gamma()[0], chunk.rows_of(weighted_x_, 1));

  const Matrix<Real> before = callers_h<Real>(scan_, segment.initial, head.index);
  const Matrix<Real> after = callers_h<Real>(scan_, segment.final, head.index);
  if (chunk.rank() == 1) {
    return sweep_transposed<Real>({alpha, B_, weighted_x_, chunk.C.data}, before, after,
                                  chunk.y.data);
  }
  multiply(transposed(weighted_x_), B_, after, {before, &alpha});
  dot_rows(chunk.C, after, chunk.y);
}

template class DirectStep<float>;
template class DirectStep<double>;

}  // namespace mambacheck::impl::cpu
