// Backward passes over parts of a case, put together as the results of the whole.
#pragma once

#include "backends/execute.hpp"
#include "properties/oracle.hpp"
#include "reports/record.hpp"

namespace mambacheck {

class Parts {
 public:
  explicit Parts(const Case& whole);

  // The gradients of tokens go from first_token on, and those of parameters are added up.
  void add_tokens(const Execution& part, Index first_token);
  // The gradients of one sequence's input states, or of the whole batch's.
  void add_states(const Tensors& gradients, Index first_sequence);

  // Against one call, and against the reference, since both could be wrong alike. `how` says how
  // the case was taken apart.
  [[nodiscard]] Outcome judged(const Execution& one_call, Oracle& oracle,
                               const std::string& how) const;

 private:
  void add(const TensorSpec& spec, const Tensors& part, std::string_view axis, Index first);

  const Case& whole_;
  Layout layout_;
  Tensors sums_;  // in f64; without those that some part has left out
  std::optional<Contract> contract_;
};

}  // namespace mambacheck
