// Powers of two on whole vectors, for a loop that does little else.
#pragma once

#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#ifdef __AVX512DQ__
#include <immintrin.h>
#endif

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/pack.hpp"

namespace mambacheck::impl::cpu {

// The coefficients of (2^r - 1) / r for |r| <= 1/2, lowest first. The error is relative to that
// quotient, so a decay close to 1 has the right logarithm, and many of them the right product.
template <class Real>
struct PowerSeries {
  // Interpolated at the Chebyshev nodes; off by at most 2.3e-8.
  Real terms[6] = {0x1.62e43p-1,  0x1.ebfbep-3,  0x1.c6af6cp-5,
                   0x1.3b2a54p-7, 0x1.5f089p-10, 0x1.44138ap-13};
};
template <>
struct PowerSeries<double> {
  constexpr PowerSeries() {
    long double term = 1;
    for (int i = 0; i < 13; ++i) {
      term *= std::numbers::ln2_v<long double> / (i + 1);
      terms[i] = static_cast<double>(term);
    }
  }
  double terms[13] = {};
};

// Replaces each x by 2^x, saturating at zero and infinity. The vectors go through each stage
// together, which hides its latency.
template <class Real, int Count>
[[gnu::always_inline]] inline void raise_two(Pack<Real> (&x)[Count]) {
  Pack<Real> whole[Count], r[Count];
#pragma GCC unroll 8
  for (int j = 0; j < Count; ++j) {
#ifdef __AVX512DQ__
    if constexpr (kIsDouble<Real>) {
      r[j] = _mm512_reduce_pd(x[j], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    } else {
      r[j] = _mm512_reduce_ps(x[j], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    }
    whole[j] = x[j] - r[j];
#else
    using Limits = std::numeric_limits<Real>;
    using Bits = Pack<std::conditional_t<kIsDouble<Real>, std::uint64_t, std::uint32_t>>;
    constexpr Real kBias = Limits::max_exponent - 1;
    const Pack<Real> lowest = Pack<Real>{} - kBias, highest = Pack<Real>{} + (kBias + 1);
    const Pack<Real> raised = lowest > x[j] ? lowest : x[j];
    const Pack<Real> clamped = highest < raised ? highest : raised;
    const Pack<Real> shifted = clamped + (kRounder<Real> + kBias);
    r[j] = clamped - (shifted - (kRounder<Real> + kBias));
    whole[j] =
        reinterpret_cast<Pack<Real>>(reinterpret_cast<Bits>(shifted) << (Limits::digits - 1));
#endif
  }

  constexpr PowerSeries<Real> kSeries;
  constexpr int kLast = std::extent_v<decltype(kSeries.terms)> - 1;
#pragma GCC unroll 8
  for (int j = 0; j < Count; ++j) x[j] = r[j] * kSeries.terms[kLast] + kSeries.terms[kLast - 1];
#pragma GCC unroll 16
  for (int i = kLast - 2; i >= 0; --i) {
#pragma GCC unroll 8
    for (int j = 0; j < Count; ++j) x[j] = x[j] * r[j] + kSeries.terms[i];
  }

#pragma GCC unroll 8
  for (int j = 0; j < Count; ++j) {
    x[j] = x[j] * r[j] + 1;
#ifdef __AVX512DQ__
    if constexpr (kIsDouble<Real>) {
      x[j] = _mm512_scalef_pd(x[j], whole[j]);
    } else {
      x[j] = _mm512_scalef_ps(x[j], whole[j]);
    }
#else
    x[j] *= whole[j];
#endif
  }
}

}  // namespace mambacheck::impl::cpu
