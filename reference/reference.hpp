// The truth: a case's results, from either form, at any precision.
#pragma once

#include "reference/evaluate.hpp"

namespace mambacheck::reference {

// These two widths use vectorised hardware arithmetic. Any other uses MPFR.
inline constexpr int kDoubleBits = 53, kDoubleDoubleBits = 106;
inline constexpr int kDefaultBits = 128, kMaxBits = 16384;
inline constexpr Index kMaxParallelTokens = 16384;

struct Method {
  int bits = kDefaultBits;
  FormName form = FormName::complex;
};

// The cheapest rung whose own error is negligible beside the budgets of that precision.
inline int sufficient_bits(Precision precision) {
  return precision == MC_F64 ? kDoubleDoubleBits : kDoubleBits;
}

// Rounded to 106 bits, which is enough to measure the error of a double.
using Truth = Fields<DoubleDouble>;

Truth compute_truth(const Case& problem, Method method);

// To how many bits two methods agree: the least, over the results, of -log2(the largest difference
// over the largest magnitude).
double agreeing_bits(const Case& problem, Method first, Method second);

}  // namespace mambacheck::reference
