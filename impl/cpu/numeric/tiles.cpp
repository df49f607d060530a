#include "cpu/numeric/tiles.hpp"

#include "cpu/numeric/simd.hpp"
#include "cpu/runtime/prefetch.hpp"

namespace mambacheck::impl::cpu {
namespace {

template <class Real>
struct Product {
  Left<Real> left;
  Matrix<Real> right, out;
  Addend<Real> addend;
  Prefetcher* prefetcher;
};

// Lines that are asked for faster than they arrive would hold up the tile's own loads.
constexpr Index kDepthPerLine = 2 * (kCacheLine / MC_VECTOR_BYTES) * (kCacheLine / MC_VECTOR_BYTES);

// Rows by Vectors sums, which stay in registers.
template <int Rows, int Vectors, class Real>
class Tile {
 public:
  HWY_INLINE Tile() {
#pragma GCC unroll 32
    for (auto& sum : sums_) sum = hn::Zero(d);
  }

  // Adds the outer product of a column of the left operand and a row of the right one.
  template <class Filter>
  HWY_INLINE void add(const Real* left, Index row_stride, const Real* right, Filter takes_part) {
    Vector<Real> terms[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) terms[j] = hn::LoadU(d, right + j * kWidth<Real>);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      if (!takes_part(i)) continue;
      const auto factor = hn::Set(d, left[i * row_stride]);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sum(i, j) = hn::MulAdd(factor, terms[j], sum(i, j));
    }
  }

  HWY_INLINE void add(const Addend<Real>& addend, Index row, Index column) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const auto factor = hn::Set(d, addend.factors[(row + i) * addend.factor_stride]);
      const Real* terms = addend.matrix[row + i] + column;
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) {
        sum(i, j) = hn::MulAdd(factor, hn::LoadU(d, terms + j * kWidth<Real>), sum(i, j));
      }
    }
  }

  HWY_INLINE void store(Real* out, Index stride) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) {
        hn::StoreU(sum(i, j), d, out + i * stride + j * kWidth<Real>);
      }
    }
  }

 private:
  HWY_INLINE Vector<Real>& sum(int i, int j) { return sums_[i * Vectors + j]; }

  static constexpr Tag<Real> d{};
  Vector<Real> sums_[Rows * Vectors];
};

template <int Rows, int Vectors, bool Ragged, class Real>
HWY_NOINLINE void multiply_tile(const Product<Real>& product, Index row, Index column) {
  const Index row_stride = product.left.row_stride;
  const Real* left = product.left.data + row * row_stride;
  const Real* right = product.right.data + column;
  Tile<Rows, Vectors, Real> tile;
  const auto add_next = [&](auto takes_part) {
    tile.add(left, row_stride, right, takes_part);
    left += product.left.depth_stride;
    right += product.right.stride;
  };

  const Index common_depth = Ragged ? product.left.depths[row] : product.right.rows;

  Prefetcher* prefetcher = product.prefetcher;
  for (Index k = 0; k < common_depth; ++k) {
    if (k % kDepthPerLine == 0 && prefetcher != nullptr) prefetcher->fetch_line();
    add_next([](int) { return true; });
  }
  if constexpr (Ragged) {
    const Index* depths = product.left.depths + row;
    for (Index k = common_depth; k < depths[Rows - 1]; ++k) {
      add_next([=](int i) { return k < depths[i]; });
    }
  }
  if (product.addend.factors != nullptr) tile.add(product.addend, row, column);
  tile.store(product.out[row] + column, product.out.stride);
}

// Here and below, what the largest tiles leave over goes to smaller ones.
template <int Rows, int Vectors, bool Ragged, class Real>
void multiply_rows(const Product<Real>& product, Index row, Index column) {
  for (; row + Rows <= product.out.rows; row += Rows) {
    // Two tiles of four beat six and two, as two rows cannot hide the latency of a multiply-add.
    if (Rows == 6 && product.out.rows - row == 8) break;
    multiply_tile<Rows, Vectors, Ragged>(product, row, column);
  }
  if constexpr (Rows > 1)
    multiply_rows<(Rows > 4 ? 4 : Rows / 2), Vectors, Ragged>(product, row, column);
}

constexpr int kMostVectors = kScalar ? 8 : kManyRegisters ? 4 : 2;

constexpr int rows_for(int vectors) {
  if (kScalar) return 4;
  return vectors == kMostVectors ? 6 : 8;
}

template <int Vectors, bool Ragged, class Real>
void multiply_columns(const Product<Real>& product, Index column) {
  constexpr Index kColumns = Vectors * kWidth<Real>;
  for (; column + kColumns <= round_up(product.out.columns, kLanes<Real>); column += kColumns) {
    multiply_rows<rows_for(Vectors), Vectors, Ragged>(product, 0, column);
  }
  if constexpr (kColumns > kLanes<Real>)
    multiply_columns<(kScalar ? Vectors / 2 : Vectors - 1), Ragged>(product, column);
}

}  // namespace

template <class Real>
void multiply(const Left<Real>& left, Matrix<Real> right, Matrix<Real> out,
              const Addend<Real>& addend, Prefetcher* prefetcher) {
  const Product<Real> product = {left, right, out, addend, prefetcher};
  if (left.depths != nullptr) return multiply_columns<kMostVectors, true>(product, 0);
  multiply_columns<kMostVectors, false>(product, 0);
}

template void multiply(const Left<float>&, Matrix<float>, Matrix<float>, const Addend<float>&,
                       Prefetcher*);
template void multiply(const Left<double>&, Matrix<double>, Matrix<double>, const Addend<double>&,
                       Prefetcher*);

}  // namespace mambacheck::impl::cpu
