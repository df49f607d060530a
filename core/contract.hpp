// What an implementation promises about its rounding. Every error budget follows from this.
#pragma once

#include <string>
#include <string_view>

#include "core/dtype.hpp"
#include "core/names.hpp"

namespace mambacheck {

// The terms of mc_contract, which an implementation may change, and those that its precision fixes.
struct Contract : mc_contract {
  Precision precision;
  DType narrow;      // of activations and outputs
  DType wide;        // of accumulators, step sizes, decays and states
  double underflow;  // the absolute error of one rounding near zero

  [[nodiscard]] double accumulator_roundoff() const { return unit_roundoff(wide); }
  // The type in which the angle state keeps the accuracy that this contract promises.
  [[nodiscard]] DType angle_type() const;
};

Contract default_contract(Precision precision);

// The contract that holds for a run in which both were used.
Contract loosest(Contract first, const Contract& second);

// Throws an InputError if a term is out of range.
void validate(const Contract& contract);

// The terms that differ from the defaults, such as "phase_error=0,angle_error=2^-21".
std::string changed_terms(const Contract& contract);
Contract parse_contract(Precision precision, std::string_view changed_terms);

}  // namespace mambacheck
