// Every element of every gradient is within its budget of the reference.
#include "backends/execute.hpp"
#include "core/gradients.hpp"
#include "core/text.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

Outcome agreement(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  Outcome outcome{.findings = judge(oracle.expect(problem, contract), results),
                  .contract = changed_terms(contract)};
  if (const auto missing = missing_gradients(problem, results); !missing.empty())
    outcome.notes.push_back("not returned, and so not judged: " + join(missing));
  return outcome;
}

}  // namespace

Property gradient_agreement_property() {
  return {.name = "gradients",
          .run = agreement,
          .sketches =
              {
                  // The published models' head, as training calls it.
                  {MC_SCAN, "T150,N128,P64,S32,gate,skip", "slow_decay", kScalarDecay},
                  // A carry that is lost or doubled shows only from the third chunk on.
                  {MC_SCAN, "T200,N8,P3,S3,gate,skip", "slow_decay"},
                  {MC_SCAN, "T530,N4,P2,S1,resumed,gradstate", "slow_decay"},
                  // Sizes that all differ, with N above and below P.
                  {MC_SCAN, "b2,T11,H4,G2,N10,P3,S4,gate,skip,resumed,shared", "typical"},
                  {MC_SCAN, "T35,H2,N6,P7,S2,R3,gate,skip,resumed,gradstate", "typical", kRotation},
                  {MC_SCAN, "b2,T1,H2,N7,P5,S1,gate,resumed,gradstate", "typical"},
                  {MC_SCAN, "T20,H2,N4,P3,skip,chanskip,nobias", "typical", kFixedRates},
                  // Ranges.
                  {MC_SCAN, "T20,H2,N8,P4,S2", "large_step"},
                  {MC_SCAN, "T20,H2,N8,P4,S2,gate", "saturated", kTwoTaps},
                  {MC_SCAN, "T12,H6,N4,P2", "step_edges"},
                  // A narrow state, or a lost part of a long sum. Angles would be swamped.
                  {MC_SCAN, "T600,N1,P3", "counter"},
                  {MC_SCAN, "T60,H4,N4,P2,S1", "fast_decay", kScalarDecay},
              },
          .backward = true};
}

}  // namespace mambacheck
