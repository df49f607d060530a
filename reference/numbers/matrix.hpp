// Compact row-major matrices. Each element of a product is summed in order, so that the result does
// not depend on the vector width or on how rows are shared among threads.
#pragma once

#include <algorithm>
#include <vector>

#include "core/tensor.hpp"
#include "reference/numbers/vectorised.hpp"

namespace mambacheck::reference {

// Which matrix of a product matters only on and below its diagonal of square blocks. Above it, the
// result is left partly done, or the left factor must be zero.
struct Triangle {
  enum Which : std::uint8_t { none, result, left } which = none;
  Index block = 1;
};

// c [rows, columns] += a [rows, depth] b [depth, columns]
void multiply_add(const double* a, const double* b, double* c, Index rows, Index depth,
                  Index columns, Triangle triangle = {});

struct Dot {
  double sum, norm;  // of the products
};
Dot dot(const double* a, const double* b, Index size);
double magnitude_sum(const double* values, Index size);

template <class T>
void multiply_add(const T* a, const T* b, T* c, Index rows, Index depth, Index columns) {
  vectorised<T>([=] {
    T term;
    for (Index i = 0; i < rows; ++i) {
      for (Index k = 0; k < depth; ++k) {
        const T factor = a[i * depth + k];
        for (Index j = 0; j < columns; ++j) {
          term = factor * b[k * columns + j];
          c[i * columns + j] += term;
        }
      }
    }
  });
}

void transpose(const double* matrix, Index rows, Index columns, double* to);

template <class T>
void transpose(const T* matrix, Index rows, Index columns, T* to) {
  for (Index first = 0; first < rows; first += 8) {  // a cache line of the result at a time
    for (Index j = 0; j < columns; ++j) {
      for (Index i = first; i < std::min(first + 8, rows); ++i)
        to[j * rows + i] = matrix[i * columns + j];
    }
  }
}

template <class T>
std::vector<T> transposed(const T* matrix, Index rows, Index columns) {
  std::vector<T> result(rows * columns);
  transpose(matrix, rows, columns, result.data());
  return result;
}

}  // namespace mambacheck::reference
