// Strided and unaligned views give what compact tensors give. The gaps between elements hold NaN.
#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

Outcome layout(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  const Execution compact = execute(backend, problem, recipe.path);
  Outcome outcome;
  const auto compare_with = [&](Placement placement, const char* what) {
    const auto [results, contract] = execute(backend, problem, recipe.path, placement);
    const auto& expectation = oracle.expect(problem, loosest(contract, compact.contract));
    outcome.add(compare_runs(expectation, results, compact.results, "difference"), what);
  };
  compare_with(Placement::padded,
               "with padded rows, the results differ from those of compact tensors");
  try {
    compare_with(Placement::scattered,
                 "with reversed axes, gaps and no alignment, the results differ from those of "
                 "compact tensors");
  } catch (const Declined& declined) {
    outcome.notes.push_back(std::string("only padded rows were checked: ") + declined.what());
  }
  return outcome;
}

}  // namespace

Property layout_property() {
  return {"layout",
          layout,
          {
              {MC_SCAN, "b2,T9,H4,G2,N12,P6,S3,R2,gate,skip,resumed", "typical"},
              {MC_SCAN, "T12,H2,N64,P64,S16,gate,skip,resumed,shared,n2", "typical"},
              {MC_LAYER, "b2,T5,H2,N8,P8,S2,d16,skip,outnorm,resumed", "typical"},
          }};
}

}  // namespace mambacheck
