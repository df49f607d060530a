#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "fuzz/emulation.hpp"

namespace mambacheck {

reference::Solution<double> emulated_scan(const reference::Recurrence<double>& recurrence,
                                          const Algorithm& algorithm, const Contract& contract);

// In chunks it is an associative scan if the algorithm has tree sums, and else takes its decays
// from running sums.
reference::Solution<double> emulated_diagonal_scan(
    const reference::DiagonalRecurrence<double>& recurrence, const Algorithm& algorithm,
    const Contract& contract);

// To so many significant bits, with no limit on the exponent.
double round_to_digits(double value, int digits);

// As a GPU takes it: in base 2, and too small by 0.4 roundoffs on average.
template <class Wide>
Wide fast_exp(Wide x) {
  const double bias = x == 0 ? 0 : 0.2 * std::numeric_limits<Wide>::epsilon();
  return static_cast<Wide>(std::exp2(double{x * std::numbers::log2e_v<Wide>}) * (1 - bias));
}

}  // namespace mambacheck
