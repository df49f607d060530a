// Batch invariance. Each row of a batch gives what it gives alone.
#include <fmt/core.h>

#include <algorithm>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

Outcome batching(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0;
  const Index rows = recipe.sizes.b = std::max<Index>(recipe.sizes.b, 2);
  const Case problem = generate(recipe);
  const Execution together = execute(backend, problem, recipe.path);

  // The first and the last row stand for the others, which keep their results.
  Contract contract = together.contract;
  Tensors mixed;
  for (const auto& [name, tensor] : together.results)
    mixed.emplace(name, Tensor(DType::f64, tensor.shape(), tensor.values()));
  for (const Index row : {Index{0}, rows - 1}) {
    const Execution alone = execute(backend, problem.row(row), recipe.path);
    contract = loosest(contract, alone.contract);
    for (auto& [name, tensor] : mixed) {
      if (alone.results.contains(name))
        tensor.paste(0, row, alone.results.at(name).converted(DType::f64));
    }
  }
  Outcome outcome{.contract = changed_terms(contract)};
  outcome.add(compare_runs(oracle.expect(problem, contract), together.results, mixed, "difference"),
              fmt::format("in a batch of {}, a row gives other results than alone", rows));
  return outcome;
}

}  // namespace

Property batching_property() {
  return {"batching",
          batching,
          {
              {MC_SCAN, "b33,T3,H2,N4,P3,S1,gate,skip,resumed", "typical"},
              {MC_SCAN, "b3,T66,N8,P4,S2,R2,resumed", "slow_decay"},
              {MC_LAYER, "b3,T5,H2,N8,P4,S2,d8,skip,resumed", "slow_decay"},
          }};
}

}  // namespace mambacheck
