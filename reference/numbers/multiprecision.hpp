// Boost.Multiprecision over MPFR, at a precision chosen at run time. Slow to compile: include it
// in few places.
#pragma once

#include <atomic>
#include <boost/multiprecision/mpfr.hpp>
#include <boost/version.hpp>

#include "reference/numbers/math.hpp"

namespace mambacheck::reference {

using Multiprecision = boost::multiprecision::mpfr_float;

template <>
class Math<Multiprecision> {
  using T = Multiprecision;

 public:
  // For all numbers made from now on. Boost counts decimal digits, which adds up to 3 bits.
  static void set_bits(int bits) {
    unsigned digits = 1;
    while (boost::multiprecision::detail::digits10_2_2(digits) < static_cast<unsigned>(bits))
      ++digits;
    digits_ = digits;
    T::default_precision(digits);
  }

  // From Boost 1.77, a thread keeps the precision that was set when it first used one.
  static void prepare_thread() {
#if BOOST_VERSION >= 107700
    T::thread_default_precision(digits_);
#endif
  }

  static T pi() {
    T result;
    mpfr_const_pi(result.backend().data(), MPFR_RNDN);
    return result;
  }

  static T by_sign(const T& x, const T& if_negative, const T& otherwise) {
    return x < 0 ? if_negative : otherwise;
  }
  static T abs(const T& x) { return boost::multiprecision::abs(x); }
  static T sqrt(const T& x) { return boost::multiprecision::sqrt(x); }
  static T exp(const T& x) { return boost::multiprecision::exp(x); }
  static T tanh(const T& x) { return boost::multiprecision::tanh(x); }

  static T log1p(const T& x) {
    T result;
    mpfr_log1p(result.backend().data(), x.backend().data(), MPFR_RNDN);
    return result;
  }

  static T wrap(const T& x) {
    const T turn = 2 * pi();
    T result;
    mpfr_remainder(result.backend().data(), x.backend().data(), turn.backend().data(), MPFR_RNDN);
    return result;
  }

  static void sincos(const T& x, T& sine, T& cosine) {
    mpfr_sin_cos(sine.backend().data(), cosine.backend().data(), x.backend().data(), MPFR_RNDN);
  }

 private:
  static inline std::atomic<unsigned> digits_ = 0;
};

}  // namespace mambacheck::reference
