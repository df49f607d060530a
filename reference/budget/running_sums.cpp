#include "reference/budget/running_sums.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mambacheck::reference {
namespace {

// `start` is where each column's sum starts, and `floor` what it may be after wrapping.
SumCosts costs(std::span<const double> values, Index tokens, std::span<const double> start,
               double floor, const Contract& contract, Tail tail, double function = kFunctionCost) {
  const Index width = std::ssize(start);
  const Index chunk = std::min(contract.sum_window, longest_chunk(tokens));
  // A chunk may be summed in any order. A longer sum is sequential or a tree, and so errs little
  // beyond its steps.
  const double in_chunk = tail == Tail::worst ? chunk / 4.0 : std::sqrt(chunk) / 2;
  const double beyond = tail == Tail::worst ? 4 : 2;

  SumCosts result{{}, window_sums(values, width, chunk)};
  const bool longer = contract.sum_window > chunk && tokens > chunk;
  result.step = longer ? window_sums(values, width, contract.sum_window) : result.ends;
  for (Index t = 0; t < tokens; ++t) {
    for (Index k = 0; k < width; ++k) {
      const double base = std::max(floor, t <= contract.sum_window ? std::abs(start[k]) : 0);
      const double near = result.ends[t * width + k], far = result.step[t * width + k];
      result.step[t * width + k] = function + base + far;
      result.ends[t * width + k] = in_chunk * (base + near) + beyond * std::max(far - near, 0.0);
    }
  }
  return result;
}

}  // namespace

Index longest_chunk(Index tokens) { return std::clamp<Index>(tokens, 16, 256); }

// A window is the tail of one block plus the head of the next. A difference of running sums would
// lose the small values that follow a huge one.
std::vector<double> window_sums(std::span<const double> values, Index width, Index window) {
  std::vector<double> sums(values.size());
  if (values.empty()) return sums;
  const Index tokens = std::ssize(values) / width, block = window + 1;
  for (Index t = 0; t < tokens; ++t) {
    const bool restart = t % block == 0;
    for (Index i = t * width; i < (t + 1) * width; ++i) {
      sums[i] = std::abs(values[i]) + (restart ? 0 : sums[i - width]);
    }
  }
  std::vector<double> tail(width);
  for (Index t = tokens / block * block - 1; t >= 0; --t) {
    if (t % block == window) std::ranges::fill(tail, 0);
    for (Index k = 0; k < width; ++k) tail[k] += std::abs(values[t * width + k]);
    if (t % block == 0 || t + window >= tokens) continue;
    for (Index k = 0; k < width; ++k) sums[(t + window) * width + k] += tail[k];
  }
  return sums;
}

SumCosts decay_costs(const Recurrence<double>& r, const Contract& contract, Tail tail) {
  return costs(r.adt, r.T, std::array{0.0}, 0, contract, tail);
}

SumCosts unit_rate_costs(const DiagonalRecurrence<double>& r, const Contract& contract, Tail tail) {
  return costs(r.dt, r.T, std::vector<double>(r.P), 0, contract, tail, 0);
}

SumCosts angle_costs(const Recurrence<double>& r, const Contract& contract, Tail tail) {
  return costs(r.phi, r.T, r.start_angle, 2 * std::numbers::pi, contract, tail);
}

}  // namespace mambacheck::reference
