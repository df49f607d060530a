#pragma once

#include "reference/budget/noise.hpp"

namespace mambacheck::reference {

// The chunked form in the turned frame, with noise wherever a known correct algorithm rounds.
// docs/verdict.md lists those places.
Solution<double> noisy_scan(const Recurrence<double>& recurrence, Noise& noise);

}  // namespace mambacheck::reference
