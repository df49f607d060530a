#include "fuzz/emulation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/choose.hpp"
#include "fuzz/emulated_scan.hpp"

namespace mambacheck {
namespace {

constexpr Index kWholeSequence = Index{1} << 40;

void round_all(std::span<double> values, DType type) {
  for (double& value : values) value = round_to(type, value);
}

}  // namespace

std::span<const Algorithm> algorithms() {
  static constexpr std::array<Algorithm, 9> kAll = {{
      {.name = "recurrent", .chunk = 0},
      {.name = "chunk16", .chunk = 16, .tree_sums = true},
      {.name = "chunk64_fast_math", .tree_sums = true, .fast_math = true},
      {.name = "chunk64_narrow", .narrow_throughout = true},
      {.name = "chunk256", .chunk = 256},
      {.name = "unwrapped", .chunk = 32, .wraps_angles = false},
      {.name = "quadratic", .chunk = kWholeSequence, .wraps_angles = false},
      {.name = "subtracted_diagonal", .subtracts_diagonal = true},
      {.name = "narrow_state", .chunk = 0, .narrow_state = true},
  }};
  return kAll;
}

const Algorithm& parse_algorithm(std::string_view name) {
  const auto all = algorithms();
  return choose("algorithm", name, all, &Algorithm::name);
}

Contract declared_contract(const Algorithm& algorithm, Precision precision) {
  Contract contract = default_contract(precision);
  if (!algorithm.wraps_angles) contract.sum_window = kWholeSequence;
  if (algorithm.narrow_state) contract.state_roundoff = unit_roundoff(contract.narrow);
  return contract;
}

Emulation::Emulation(const Algorithm& algorithm, Precision precision)
    : algorithm_(algorithm), contract_(declared_contract(algorithm, precision)) {}

reference::Solution<double> Emulation::solve(const reference::Recurrence<double>& recurrence) {
  return emulated_scan(recurrence, algorithm_, contract_);
}

reference::Solution<double> Emulation::solve_diagonal(
    const reference::DiagonalRecurrence<double>& recurrence) {
  return emulated_diagonal_scan(recurrence, algorithm_, contract_);
}

void Emulation::cast(Values values) { round_all(values, contract_.narrow); }

void Emulation::store(Values values, Index /*terms*/) {
  for (double& value : values) {
    // What would overflow, such as a norm's mean square, a correct kernel keeps wide.
    const bool narrow =
        algorithm_.narrow_throughout && std::abs(value) <= largest_finite(contract_.narrow);
    value = round_to(narrow ? contract_.narrow : contract_.wide, value);
  }
}

// These are states, which stay wide since they are carried from call to call.
void Emulation::store_pairs(Values values, Index /*pairs*/, Index /*width*/, Index terms) {
  accumulate(values, terms);
}

void Emulation::accumulate(Values values, Index /*terms*/) { round_all(values, contract_.wide); }

void Emulation::after_tanh(Values times_pi) {
  if (!algorithm_.fast_math) return;
  const auto wide = [&](double value) { return round_to(contract_.wide, value); };
  for (double& value : times_pi) {
    const double x = std::atanh(std::clamp(value / std::numbers::pi, -1.0, 1.0));
    value = std::numbers::pi * wide(2 * wide(1 / wide(1 + wide(std::exp(-2 * x)))) - 1);
  }
}

void Emulation::after_sigmoid(Values lam) { round_all(lam, contract_.wide); }

}  // namespace mambacheck
