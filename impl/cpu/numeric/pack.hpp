// The compiler's own vectors. Unlike Highway's, they have several lanes in the portable module too.
#pragma once

#include <cstring>
#include <utility>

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

template <class Vector, std::size_t... I>
[[gnu::always_inline]] inline auto sum_of_halves(Vector pack, std::index_sequence<I...> /*half*/) {
  if constexpr (sizeof...(I) == 1) {
    return pack[0] + pack[1];
  } else {
    return sum_of_halves(__builtin_shufflevector(pack, pack, I...) +
                             __builtin_shufflevector(pack, pack, (I + sizeof...(I))...),
                         std::make_index_sequence<sizeof...(I) / 2>());
  }
}

template <class Real>
[[gnu::always_inline]] inline Real sum_of_lanes(Pack<Real> pack) {
  return sum_of_halves(pack, std::make_index_sequence<kLanes<Real> / 2>());
}

}  // namespace mambacheck::impl::cpu
