// Correct kernels that round in different ways. They use real f32, tf32, f16 and bf16 rounding, and
// none of the budgets' noise, so they test that a budget never fails a correct kernel.
#pragma once

#include <span>

#include "core/contract.hpp"
#include "reference/arithmetic.hpp"

namespace mambacheck {

struct Algorithm {
  std::string_view name;
  Index chunk = 64;  // 0 is the recurrence itself, with a state that is turned at every token
  bool wraps_angles = true;
  bool tree_sums = false;
  bool subtracts_diagonal =
      false;  // adds a key's second tap on the diagonal, and takes it out again
  bool narrow_throughout = false;  // stores every intermediate in the precision's own type
  bool fast_math = false;  // takes what the contract allows for tanh and the phase, a biased exp,
                           // and no subnormals
  bool narrow_state = false;  // rounds the state at every token, and declares it
};

std::span<const Algorithm> algorithms();
const Algorithm& parse_algorithm(std::string_view name);

Contract declared_contract(const Algorithm& algorithm, Precision precision);

class Emulation : public reference::Arithmetic<double> {
 public:
  Emulation(const Algorithm& algorithm, Precision precision);

  reference::Solution<double> solve(const reference::Recurrence<double>& recurrence) override;
  reference::Solution<double> solve_diagonal(
      const reference::DiagonalRecurrence<double>& recurrence) override;
  void cast(Values values) override;
  void store(Values values, Index terms = 0) override;
  void store_pairs(Values values, Index pairs, Index width, Index terms) override;
  void accumulate(Values values, Index terms) override;
  void after_sigmoid(Values lam) override;
  void after_tanh(Values times_pi) override;

 private:
  const Algorithm& algorithm_;
  Contract contract_;
};

}  // namespace mambacheck
