// Elementary functions without branches or calls, so that loops over them vectorise. Each is good
// to a few units in the last place, and gives NaN for NaN.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace mambacheck::impl::cpu {

template <class Real>
inline constexpr bool kIsDouble = std::is_same_v<Real, double>;

// Adding it to a number of less than a third its size leaves the nearest integer in the low bits.
template <class Real>
inline constexpr Real kRounder = kIsDouble<Real> ? 0x1.8p52 : 0x1.8p23;

inline double nearest_integer(double x) { return (x + kRounder<double>)-kRounder<double>; }

// The sum of x^i / (First + i * Step)! over i < Terms.
template <int First, int Step, int Terms, class Real>
inline Real taylor(Real x) {
  constexpr Real kCoefficient = [] {
    double factorial = 1;
    for (int i = 2; i <= First; ++i) factorial *= i;
    return static_cast<Real>(1 / factorial);
  }();
  if constexpr (Terms == 1) {
    return kCoefficient;
  } else {
    return kCoefficient + x * taylor<First + Step, Step, Terms - 1>(x);
  }
}

// exp(x) = power * (1 + fraction). The power of two saturates at zero and infinity.
template <class Real>
struct Exponential {
  Real power, fraction;
};

template <class Real>
inline Exponential<Real> split_exponential(Real x) {
  using Bits = std::conditional_t<kIsDouble<Real>, std::uint64_t, std::uint32_t>;
  using Limits = std::numeric_limits<Real>;
  constexpr Bits kBias = Limits::max_exponent - 1;
  // Arguments beyond the limit move to where the exponent is -kBias or kBias + 1. With a constant
  // for each side, the compiler would evaluate the caller's formula once for each.
  constexpr Real kLimit = std::numbers::ln2 * (kBias + 0.4), kNudge = 0.2;
  // The high part of log(2) is so short that its multiples are exact.
  constexpr Real kLog2High = 0x1.62e4p-1, kLog2Low = 0x1.7f7d1cf79abcap-20;

  x = std::abs(x) > kLimit ? std::copysign(kLimit, x) + kNudge : x;
  const Real shifted = x * std::numbers::log2e_v<Real> + kRounder<Real>;
  const Real exponent = shifted - kRounder<Real>;
  const Real r = (x - exponent * kLog2High) - exponent * kLog2Low;
  return {std::bit_cast<Real>((std::bit_cast<Bits>(shifted) + kBias) << (Limits::digits - 1)),
          r + r * r * taylor<2, 1, (kIsDouble<Real> ? 12 : 6)>(r)};
}

template <class Real>
inline Real exponential(Real x) {
  const auto [power, fraction] = split_exponential(x);
  return power * (1 + fraction);
}

inline double hyperbolic_tangent(double x) {
  const auto [power, fraction] = split_exponential(-2 * std::abs(x));
  const double expm1 = power * fraction + (power - 1);
  return std::copysign(expm1 / (2 + expm1), x);
}

// For 1 - sigmoid(x), take sigmoid(-x).
template <class Real>
inline Real sigmoid(Real x) {
  return 1 / (1 + exponential(-x));
}

// sigmoid(x) and sigmoid(-x), from one exponential.
template <class Real>
struct Sigmoids {
  Real value, rest;
};

template <class Real>
inline Sigmoids<Real> sigmoids(Real x) {
  const Real e = exponential(-std::abs(x)), larger = 1 / (1 + e), smaller = e * larger;
  return {x > 0 ? larger : smaller, x > 0 ? smaller : larger};
}

template <class Real>
inline Real silu(Real x) {
  return x / (1 + exponential(-x));
}

// The sum of x^i / (2i + 1) over First <= i < End, divided by x^First.
template <int First, int End, class Real>
inline Real odd_reciprocals(Real x) {
  constexpr auto kCoefficient = static_cast<Real>(1.0 / (2 * First + 1));
  if constexpr (First + 1 == End) {
    return kCoefficient;
  } else {
    return kCoefficient + x * odd_reciprocals<First + 1, End>(x);
  }
}

// log(1 + e) is 2 atanh(e / (2 + e)), which keeps its relative accuracy however small e is.
template <class Real>
inline Real softplus(Real x) {
  const Real e = exponential(-std::abs(x));
  const Real twice = e / (1 + e / 2), square = twice * twice / 4;
  const Real log = twice + twice * square * odd_reciprocals<1, (kIsDouble<Real> ? 17 : 8)>(square);
  return (x > 0 ? x : 0) + log;
}

// For angles in [-pi, pi]. The angle is narrowed only after its quarter turns are taken out.
template <class Real>
inline void cos_and_sin(double angle, Real& cos, Real& sin) {
  constexpr int kTerms = kIsDouble<Real> ? 8 : 4;
  const double quarters = nearest_integer(angle * (2 / std::numbers::pi));
  const auto r = static_cast<Real>(angle - quarters * (std::numbers::pi / 2));
  const Real square = -r * r;
  const Real c = 1 + square * taylor<2, 2, kTerms + 1>(square);
  const Real s = r + r * square * taylor<3, 2, kTerms>(square);
  const auto q = static_cast<Real>(quarters);
  const Real quarter_cos = 1 - std::abs(q), quarter_sin = q * (2 - std::abs(q));
  cos = c * quarter_cos - s * quarter_sin;
  sin = s * quarter_cos + c * quarter_sin;
}

}  // namespace mambacheck::impl::cpu
