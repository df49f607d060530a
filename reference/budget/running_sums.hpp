// What it costs a kernel to take decays and angles as differences of running sums.
#pragma once

#include <span>
#include <vector>

#include "core/contract.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

// The longest chunk that a budget allows for, in a sequence of that length.
Index longest_chunk(Index tokens);

// For values [T, width], the sum of their magnitudes over the tokens t - window to t.
std::vector<double> window_sums(std::span<const double> values, Index width, Index window);

inline constexpr double kFunctionCost = 16;

// Errors in units of the accumulator's roundoff, for each token, or each token and pair.
struct SumCosts {
  std::vector<double> step;  // of crossing one token: a function, and one addition to the sum
  std::vector<double> ends;  // at either end of a path, where sums were taken in different orders
};

enum class Tail : std::uint8_t { likely, worst };

SumCosts decay_costs(const Recurrence<double>& r, const Contract& contract, Tail tail);
// [T,P], without the function's cost. An entry of the state has -A times these.
SumCosts unit_rate_costs(const DiagonalRecurrence<double>& r, const Contract& contract, Tail tail);
SumCosts angle_costs(const Recurrence<double>& r, const Contract& contract, Tail tail);

}  // namespace mambacheck::reference
