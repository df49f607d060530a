#include "reference/numbers/matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

namespace mambacheck::reference {
namespace {

struct Product {
  const double* a;
  const double* b;
  double* c;
  Index rows, depth, columns;
  Triangle triangle;

  // Keeps a block of c in registers, over the depths from first to last.
  template <int kRows, int kColumns>
  void tile(Index row, Index column, Index first, Index last) const {
    const Index diagonal_end = row + kRows - 1 + triangle.block;
    if (triangle.which == Triangle::result && column >= diagonal_end) return;
    if (triangle.which == Triangle::left) last = std::min(last, diagonal_end);
    double sums[kRows][kColumns];
    for (int i = 0; i < kRows; ++i)
      std::memcpy(sums[i], c + (row + i) * columns + column, sizeof sums[i]);
    for (Index k = first; k < last; ++k) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const double factor = a[(row + i) * depth + k];
#pragma omp simd
        for (int j = 0; j < kColumns; ++j) {
          sums[i][j] = std::fma(factor, b[k * columns + column + j], sums[i][j]);
        }
      }
    }
    for (int i = 0; i < kRows; ++i)
      std::memcpy(c + (row + i) * columns + column, sums[i], sizeof sums[i]);
  }

  // Does as many strips of this width as fit, and returns the next column.
  template <int kColumns>
  Index strips(Index column, Index first, Index last) const {
    for (; column + kColumns <= columns; column += kColumns) {
      Index row = 0;
      for (; row + 4 <= rows; row += 4) tile<4, kColumns>(row, column, first, last);
      for (; row < rows; ++row) tile<1, kColumns>(row, column, first, last);
    }
    return column;
  }
};

// Eight partial sums, whatever the vector width.
template <class Term>
double sum_of(Index size, Term term) {
  std::array<double, 8> sums = {};
  Index i = 0;
  for (; i + 8 <= size; i += 8) {
#pragma omp simd
    for (int j = 0; j < 8; ++j) sums[j] += term(i + j);
  }
  for (; i < size; ++i) sums[0] += term(i);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void transpose_four_by_four(const double* from, Index from_stride, double* to, Index to_stride) {
  using Four [[gnu::vector_size(4 * sizeof(double))]] = double;
  Four rows[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Four));
  const Four a = __builtin_shufflevector(rows[0], rows[1], 0, 4, 2, 6),
             b = __builtin_shufflevector(rows[0], rows[1], 1, 5, 3, 7),
             c = __builtin_shufflevector(rows[2], rows[3], 0, 4, 2, 6),
             d = __builtin_shufflevector(rows[2], rows[3], 1, 5, 3, 7);
  const Four columns[4] = {
      __builtin_shufflevector(a, c, 0, 1, 4, 5), __builtin_shufflevector(b, d, 0, 1, 4, 5),
      __builtin_shufflevector(a, c, 2, 3, 6, 7), __builtin_shufflevector(b, d, 2, 3, 6, 7)};
  for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_stride, &columns[i], sizeof(Four));
}

}  // namespace

Dot dot(const double* a, const double* b, Index size) {
  Dot result{};
  vectorised([=, &result] {
    result = {sum_of(size, [=](Index i) { return a[i] * b[i]; }),
              std::sqrt(sum_of(size, [=](Index i) { return (a[i] * b[i]) * (a[i] * b[i]); }))};
  });
  return result;
}

double magnitude_sum(const double* values, Index size) {
  double sum = 0;
  vectorised([=, &sum] { sum = sum_of(size, [=](Index i) { return std::abs(values[i]); }); });
  return sum;
}

void transpose(const double* matrix, Index rows, Index columns, double* to) {
  vectorised([=] {
    constexpr Index kBand = 16;  // two cache lines of the result at a time
    const Index whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (Index first = 0; first < whole_rows; first += kBand) {
      for (Index j = 0; j < whole_columns; j += 4) {
        for (Index i = first; i < std::min(first + kBand, whole_rows); i += 4)
          transpose_four_by_four(matrix + i * columns + j, columns, to + j * rows + i, rows);
      }
    }
    for (Index i = 0; i < rows; ++i) {
      for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
        to[j * rows + i] = matrix[i * columns + j];
    }
  });
}

void multiply_add(const double* a, const double* b, double* c, Index rows, Index depth,
                  Index columns, Triangle triangle) {
  vectorised([product = Product{a, b, c, rows, depth, columns, triangle}] {
    constexpr Index kDepthInCache = 128;
    for (Index first = 0; first < product.depth; first += kDepthInCache) {
      const Index last = std::min(first + kDepthInCache, product.depth);
      const Index wide = product.strips<16>(0, first, last);
      product.strips<1>(product.strips<4>(wide, first, last), first, last);
    }
  });
}

}  // namespace mambacheck::reference
