// Packed equals separate. Each member of a packed row, empty ones too, gives the outputs and state
// that it gives alone, however large its neighbours are.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

// The outputs of the even members, when the odd ones are loud. Those keep their quiet outputs.
Tensor beside_loud_members(Backend& backend, const Case& problem, Path path, const TensorSpec& out,
                           const Tensor& quiet) {
  std::vector<bool> odd;
  for (Index i = 0; const Sequence& member : problem.sequences())
    odd.resize(member.end, i++ % 2 == 1);
  const double factor = problem.precision == MC_F16 ? 2 : 0x1p20;  // f16 has little range to spare
  const Case loud =
      with_inputs(problem, {Quantity::value}, [&](const TensorSpec& spec, Index i, double old) {
        return odd[spec.coordinate(i, "T")] ? factor * old : old;
      });
  return transformed(execute(backend, loud, path).results.at("out"), [&](Index i, double got) {
    return odd[out.coordinate(i, "T")] ? quiet.at(i) : got;
  });
}

Outcome packing(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.b = 1, recipe.sizes.members = std::max<Index>(recipe.sizes.members, 2);
  const Case problem = generate(recipe);
  // Steps take no packed row, so there the members are compared with a packed prefill.
  const Path path = recipe.path, packed_path = path == MC_STEP ? MC_PARALLEL : path;
  const Execution packed = execute(backend, problem, packed_path);
  const Execution apart = execute(backend, problem, {{path, problem.sizes.T}, {path, 0}});
  const Contract contract = loosest(packed.contract, apart.contract);
  const reference::Expectation& expectation = oracle.expect(problem, contract);

  Outcome outcome{.contract = changed_terms(contract)};
  outcome.add(compare_runs(expectation, packed.results, apart.results, "difference"),
              "a packed member gives other results than alone");
  if (problem.op == MC_SCAN && path != MC_STEP) {
    const Tensor out = beside_loud_members(backend, problem, path, expectation.out().spec,
                                           packed.results.at("out"));
    outcome.add(compare_runs(expectation, {{"out", out}}, packed.results, "difference"),
                "a packed member's outputs moved when its neighbours' x grew");
  }
  return outcome;
}

}  // namespace

Property packing_property() {
  return {"packing",
          packing,
          {
              {MC_SCAN, "T135,H2,N8,P4,S2,gate,skip,resumed,n8", "slow_decay"},
              {MC_SCAN, "T30,N8,P4,S2,R2,n7", "slow_decay"},
              {MC_LAYER, "T70,H2,N8,P4,S2,d8,skip,resumed,n6", "slow_decay"},
          }};
}

}  // namespace mambacheck
