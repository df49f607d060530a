// Matrix products through cuBLASLt.
#pragma once

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

// Row-major, of the context's operand type, with every row aligned to kRowAlignment bytes.
struct Matrix {
  static constexpr int kRowAlignment = 16;

  void* data = nullptr;
  Size rows = 0, columns = 0, pitch = 0;
};

// out = x weight^T + bias, where the bias is one row, or empty. Sums are kept in f32, in an order
// that is the same every time.
void multiply(const Matrix& x, const Matrix& weight, const Matrix& bias, const Matrix& out,
              Context& context);

}  // namespace mambacheck::impl::cuda
