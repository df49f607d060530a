// Highway, dispatched statically to this module's instruction set.
#pragma once

#if MC_VECTOR_BYTES == 16
// One lane, which the compiler may vectorise: the same code on every architecture.
#define HWY_COMPILE_ONLY_SCALAR
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES  // or else AVX2 without AES is taken for SSSE3
#endif
#include <hwy/highway.h>

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
using Tag = hn::ScalableTag<Real>;
template <class Real>
using Vector = hn::Vec<Tag<Real>>;
template <class Real>
inline constexpr Index kWidth = hn::MaxLanes(Tag<Real>());

inline constexpr bool kScalar = HWY_TARGET == HWY_SCALAR;
inline constexpr bool kManyRegisters = MC_VECTOR_BYTES == 64;  // 32 of them, not 16

static_assert(kScalar || kWidth<float> == kLanes<float>, "Highway chose another instruction set");

}  // namespace mambacheck::impl::cpu
