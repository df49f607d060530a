#pragma once

#include "fuzz/emulation.hpp"

namespace mambacheck {

reference::Solution<double> emulated_scan(const reference::Recurrence<double>& recurrence,
                                          const Algorithm& algorithm, const Contract& contract);

// To so many significant bits, with no limit on the exponent.
double round_to_digits(double value, int digits);

}  // namespace mambacheck
