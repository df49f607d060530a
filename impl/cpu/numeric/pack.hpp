// The compiler's own vectors. Unlike Highway's, they have several lanes in the portable module too.
#pragma once

#include <cstring>

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

template <class T>
struct PackOf {
  using Type [[gnu::vector_size(MC_VECTOR_BYTES)]] = T;
};
template <class T>
using Pack = typename PackOf<T>::Type;

// Both take the vector of that index in a row, which need not be aligned.
template <class Real>
[[gnu::always_inline]] inline Pack<Real> load(const Real* row, Index vector) {
  Pack<Real> pack;
  std::memcpy(&pack, row + vector * kLanes<Real>, sizeof pack);
  return pack;
}

template <class Real>
[[gnu::always_inline]] inline void store(Pack<Real> pack, Real* row, Index vector) {
  std::memcpy(row + vector * kLanes<Real>, &pack, sizeof pack);
}

}  // namespace mambacheck::impl::cpu
