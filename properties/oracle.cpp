#include "properties/oracle.hpp"

#include <fmt/core.h>

#include "core/hash.hpp"
#include "properties/impulse_response.hpp"

namespace mambacheck {

const reference::Expectation& Oracle::remember(
    std::string_view kind, const Case& problem, const Contract& contract,
    const std::function<reference::Expectation()>& work_out) {
  // By the contract's terms and not its precision: f32 arithmetic may be declared for tf32 too.
  const mc_contract& terms = contract;
  const std::string key =
      fmt::format("{} {} {} {} {} {} {}", kind, problem.profile->name, name(problem.op),
                  problem.eps, checksum(problem.inputs), info(contract.narrow).name,
                  combine(0, std::as_bytes(std::span(&terms, 1))));
  auto found = known_.find(key);
  if (found == known_.end()) found = known_.emplace(key, work_out()).first;
  return found->second;
}

const reference::Expectation& Oracle::expect(const Case& problem, const Contract& contract) {
  return remember("reference", problem, contract, [&] {
    return reference::expect(
        problem, contract, {bits_.value_or(reference::sufficient_bits(problem.precision)), form_});
  });
}

const reference::Expectation& Oracle::expect_impulse(const Case& problem,
                                                     const Contract& contract) {
  return remember("impulse", problem, contract,
                  [&] { return expect_impulse_response(problem, contract); });
}

}  // namespace mambacheck
