#include "properties/oracle.hpp"

#include <fmt/core.h>

namespace mambacheck {

const reference::Expectation& Oracle::expect(const Case& problem, const Contract& contract,
                                             reference::Budgets budgets) {
  const std::string key =
      fmt::format("{} {} {} {} {} {} {}", problem.profile->name, name(problem.op), problem.eps,
                  checksum(problem.inputs), name(contract.precision), changed_terms(contract),
                  static_cast<int>(budgets));
  auto found = known_.find(key);
  if (found == known_.end()) {
    const reference::Method method{bits_.value_or(reference::sufficient_bits(problem.precision)),
                                   form_};
    found = known_
                .emplace(key, reference::expect(problem, contract, compute_truth(problem, method),
                                                budgets))
                .first;
  }
  return found->second;
}

}  // namespace mambacheck
