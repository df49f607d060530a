#pragma once

#include "reference/budget/noise.hpp"

namespace mambacheck::reference {

// The chunked form in the turned frame, with noise wherever a known correct algorithm rounds.
// docs/verdict.md lists those places.
Solution<double> noisy_scan(const Recurrence<double>& recurrence, Noise& noise);

// The recurrence, with the noise of the chunked and associative algorithms too.
Solution<double> noisy_diagonal_scan(const DiagonalRecurrence<double>& recurrence, Noise& noise);

}  // namespace mambacheck::reference
