#include "properties/oracle.hpp"

#include <fmt/core.h>

#include "core/hash.hpp"

namespace mambacheck {

const reference::Expectation& Oracle::expect(const Case& problem, const Contract& contract) {
  // By the contract's terms and not its precision: f32 arithmetic may be declared for tf32 too.
  const mc_contract& terms = contract;
  const std::string key =
      fmt::format("{} {} {} {} {} {}", problem.profile->name, name(problem.op), problem.eps,
                  checksum(problem.inputs), info(contract.narrow).name,
                  combine(0, std::as_bytes(std::span(&terms, 1))));
  auto found = known_.find(key);
  if (found == known_.end()) {
    const reference::Method method{bits_.value_or(reference::sufficient_bits(problem.precision)),
                                   form_};
    found = known_.emplace(key, reference::expect(problem, contract, method)).first;
  }
  return found->second;
}

}  // namespace mambacheck
