#pragma once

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

}  // namespace mambacheck
