// Elementary functions for double and DoubleDouble. They are written out, and without branches, so
// that they vectorise and give the same bits with every C library.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "reference/numbers/double_double.hpp"

namespace mambacheck::reference {

// multiprecision.hpp specialises this.
template <class T>
class Math {
 public:
  static void prepare_thread() {}
  static constexpr T pi() { return narrow({2 * kHalfPi[0], 2 * kHalfPi[1]}); }
  static T by_sign(T x, T if_negative, T otherwise) {
    return select(lead(x) < 0, if_negative, otherwise);
  }
  static T abs(T x) { return by_sign(x, -x, x); }

  static T sqrt(T x) {
    const double root = std::sqrt(lead(x));
    if constexpr (kWide) {
      return root > 0 ? ordered_sum(root, (x - exact_product(root, root)).hi / (2 * root)) : root;
    } else {
      return root;
    }
  }

  static T exp(T x) {
    const auto [rest, first, second] = split_exp(x);
    return (T(1) + rest) * first * second;
  }

  static T tanh(T x) {
    const auto [rest, first, second] = split_exp(abs(x) * -2.0);
    const T expm1 = rest * (first * second) + (T(first * second) - 1.0);
    const T magnitude = -expm1 / (expm1 + 2.0);
    return by_sign(x, -magnitude, magnitude);
  }

  // For x from 0 to 1, as 2 atanh(x / (2 + x)).
  static T log1p(T x) {
    const T s = x / (x + 2.0);
    return s * 2.0 * series<(kWide ? 35 : 18)>(s * s, [](int k) { return kOddReciprocals[k]; });
  }

  // The angle less a whole number of turns: from -pi to pi. Beyond 2^50 the result means nothing.
  static T wrap(T x) {
    x = clamp(x, kLargestAngle);
    return subtract(x, 4 * nearest(lead(x) * (0.25 / kHalfPi[0])), kHalfPi);
  }

  static void sincos(T x, T& sine, T& cosine) {
    x = clamp(x, kLargestAngle);
    const double quarters = nearest(lead(x) * (1 / kHalfPi[0]));
    const T r = subtract(x, quarters, kHalfPi), square = -(r * r);
    constexpr int kTerms = kWide ? 15 : 9;
    const T s = r * series<kTerms>(square, [](int k) { return kInverseFactorials[2 * k + 1]; });
    const T c = series<kTerms>(square, [](int k) { return kInverseFactorials[2 * k]; });
    const double quadrant = quarters - 4 * nearest(quarters / 4);  // -2 to 2
    const bool odd = std::abs(quadrant) == 1;
    const double sign = odd ? quadrant : 1 - std::abs(quadrant);
    sine = select(odd, c, s) * sign;
    cosine = select(odd, -s, c) * sign;
  }

 private:
  static constexpr bool kWide = std::is_same_v<T, DoubleDouble>;
  static constexpr double kLargestAngle = 0x1p50;
  using Parts = std::array<double, 3>;
  static constexpr Parts kHalfPi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                    -0x1.f1976b7ed8fbcp-110};
  static constexpr Parts kLog2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56,
                                  0x1.7b57a079a1934p-111};

  static constexpr auto kInverseFactorials = [] {
    std::array<DoubleDouble, 30> table = {1.0};
    for (int k = 1; k < 30; ++k) table[k] = table[k - 1] / static_cast<double>(k);
    return table;
  }();
  static constexpr auto kOddReciprocals = [] {
    std::array<DoubleDouble, 35> table;
    for (int k = 0; k < 35; ++k) table[k] = DoubleDouble(1) / (2.0 * k + 1);
    return table;
  }();

  static constexpr double lead(T x) { return static_cast<double>(x); }
  static constexpr T narrow(DoubleDouble x) { return static_cast<T>(x); }
  static double nearest(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

  static T select(bool first, T a, T b) {
    // By masks: the compiler would turn a conditional into a branch, and then not vectorise.
    const auto blend = [mask = -static_cast<std::uint64_t>(first)](double x, double y) {
      return std::bit_cast<double>((std::bit_cast<std::uint64_t>(x) & mask) |
                                   (std::bit_cast<std::uint64_t>(y) & ~mask));
    };
    if constexpr (kWide) {
      return {blend(a.hi, b.hi), blend(a.lo, b.lo)};
    } else {
      return blend(a, b);
    }
  }

  static T clamp(T x, double limit) {
    return select(std::abs(lead(x)) > limit, std::copysign(limit, lead(x)), x);
  }

  static T subtract(T x, double count, const Parts& constant) {
#pragma GCC unroll 3
    for (const double part : constant) {
      if constexpr (kWide) {
        x -= exact_product(count, part);
      } else {
        x = std::fma(-count, part, x);
      }
    }
    return x;
  }

  template <int kTerms, class Coefficient>
  static T series(T x, Coefficient coefficient) {
    T sum = narrow(coefficient(kTerms - 1));
#pragma GCC unroll 40
    for (int k = kTerms - 2; k >= 0; --k) sum = sum * x + narrow(coefficient(k));
    return sum;
  }

  static double power_of_two(double exponent) {
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(exponent + (0x1p52 + 1023)) << 52);
  }

  // exp(x) = (1 + rest) * first * second. Two powers of two reach subnormals and infinity.
  struct Exponential {
    T rest;
    double first, second;
  };

  static Exponential split_exp(T x) {
    x = clamp(x, 800);
    const double k = nearest(lead(x) * (1 / kLog2[0])), half = nearest(k / 2);
    const T r = subtract(x, k, kLog2);
    return {r * series<(kWide ? 23 : 14)>(r, [](int i) { return kInverseFactorials[i + 1]; }),
            power_of_two(half), power_of_two(k - half)};
  }
};

}  // namespace mambacheck::reference
