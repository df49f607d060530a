// Each profile's way from a layer's input to the operands of its scan, a slab of tokens at a time.
#pragma once

#include "common/problem.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
class Projections {
 public:
  Projections(const Layer& layer, Index most_tokens);

  // Points the scan's per-token inputs at this object, and its output at y [tokens, out_proj's
  // columns].
  void bind(Scan& scan, Matrix<Real> y) const;
  // Computes those inputs from input [tokens, d], which it may overwrite.
  void compute(Matrix<Real> input);
  // Applies the gate that a dense scan lacks.
  void gate(Matrix<Real> y) const;

 private:
  // Where each operand starts in a token's row.
  struct Columns {
    Index z, x, B, C, dt, adt, lam, angle, end;
  };
  static Columns columns_of(const Layer& layer);

  void activate(Real* row) const;

  const Layer& layer_;
  Columns columns_;
  Buffer<Real> rows_;
  Buffer<Real> input_norm_, B_norm_, C_norm_;
  Buffer<double> dt_bias_, A_log_;
};

}  // namespace mambacheck::impl::cpu
