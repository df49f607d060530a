// Every element of every output and state is within its budget of the reference.
#include "backends/calls.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

Outcome agreement(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  auto [schedule, placement] = parse_calls(recipe.calls);
  schedule.push_back({recipe.path, problem.sizes.T});
  const auto [results, contract] = execute(backend, problem, schedule, placement);
  Outcome outcome{.findings = judge(oracle.expect(problem, contract), results),
                  .contract = changed_terms(contract)};
  if (results.size() == 1)
    outcome.notes.emplace_back("the final state is not returned, and so not judged");
  return outcome;
}

}  // namespace

Property agreement_property() {
  return {"reference", agreement,
          sketches_for(
              {{kRotation,
                {
                    // The published models' shapes, which kernels have fast paths for.
                    {MC_SCAN, "T197,H2,N128,P64,S32,gate,skip,shared", "typical"},
                    {MC_SCAN, "T131,H2,G2,N64,P64,S16,gate,resumed,n6", "slow_decay"},
                    {MC_SCAN, "T131,N128,P64,S32,R4,gate,skip,resumed", "slow_decay"},
                    {MC_SCAN, "T140,N64,P64,S32,skip", "spike"},
                    {MC_SCAN, "T150,N64,P64,S16", "impulse"},
                    // Sizes that all differ, and tails.
                    {MC_SCAN, "b2,T67,H6,G3,N10,P7,S3,gate,skip,resumed", "typical"},
                    {MC_SCAN, "b2,T65,H4,G2,N12,P5,S6,R3,gate,skip,resumed,shared", "typical"},
                    {MC_SCAN, "T33,H2,N20,P48,S5,mimo,gate", "slow_decay"},
                    {MC_SCAN, "T19,N72,P96,S18,skip", "typical"},
                    {MC_SCAN, "T8,H64,G8,N2,P4,S1", "typical"},
                    {MC_SCAN, "b3,T1,H4,N16,P8,S4,R2,gate,skip,resumed", "typical"},
                    {MC_SCAN, "b3,T2,H4,N7,P9,S0,gate", "typical"},
                    {MC_SCAN, "T140,H2,N8,P8,S2,R2,gate,skip,resumed,n8", "slow_decay"},
                    {MC_SCAN, "T130,H2,N16,P8,S4,n5", "slow_decay"},
                    {MC_SCAN, "T520,N16,P8,S8,gate", "slow_decay"},
                    // Ranges.
                    {MC_SCAN, "T100,H2,N16,P8,S4,resumed", "fast_decay"},
                    {MC_SCAN, "T100,H2,N16,P8,S4", "large_step"},
                    {MC_SCAN, "T100,H2,N16,P8,S4", "tiny_step"},
                    {MC_SCAN, "T100,H2,N16,P8,S4,gate,skip", "saturated"},
                    {MC_SCAN, "T140,H2,N16,P8,S4", "spike"},
                    {MC_SCAN, "T140,N16,P8,S4,gate,skip", "constant"},
                    // Probes.
                    {MC_SCAN, "T200,N16,P8,S4", "positive"},
                    {MC_SCAN, "T600,N4,P4,S1", "counter"},
                    {MC_SCAN, "T270,N16,P12,S8,R2", "impulse"},
                    {MC_SCAN, "T140,H2,N8,P6,S2", "taps_01"},
                    {MC_SCAN, "T270,N4,P12,S2", "phase"},
                    {MC_SCAN, "T270,N4,P12,S2", "slow_phase"},
                    {MC_SCAN, "T140,N4,P12,S1", "decay"},
                    {MC_SCAN, "T70,H2,N4,P12,S1", "strong_decay"},
                    {MC_SCAN, "T140,H2,N4,P24,S2", "step_range"},

                    {MC_LAYER, "b2,T35,H4,G2,N12,P6,S3,d20,skip", "typical"},
                    {MC_LAYER, "T70,H2,N8,P8,S4,R3,d12,skip,outnorm,resumed", "slow_decay"},
                    {MC_LAYER, "T20,N64,P64,S16,d32,skip", "typical"},
                    {MC_LAYER, "T70,H2,N8,P8,S2,d12,skip,outnorm,resumed,n5", "slow_decay"},
                    {MC_LAYER, "T30,H2,N8,P8,S2,d16,mimo,skip", "large_step"},
                    {MC_LAYER, "T30,H2,N8,P8,S2,d16,skip", "saturated"},
                    {MC_LAYER, "T30,H2,N8,P8,S2,R2,d16,skip", "tiny_keys"},
                    {MC_LAYER, "T30,H2,N8,P8,S2,d16,skip,outnorm", "tiny_input"},
                    {MC_LAYER, "T100,H2,N8,P4,S2,d8,skip", "decay_floor"},
                }},
               {kFixedRates,
                {
                    // The published models' shapes.
                    {MC_SCAN, "T140,H2,N128,P64,gate,skip", "typical", kScalarDecay},
                    {MC_SCAN, "T70,N64,P64,skip,chanskip,resumed,n6", "slow_decay", kScalarDecay},
                    {MC_SCAN, "T70,H72,N16,gate,skip,resumed", "typical", kDiagonalDecay},
                    // Sizes that all differ, tails, and G of 1, H and between.
                    {MC_SCAN, "b2,T67,H6,G3,N10,P4,gate,skip,chanskip,resumed", "typical"},
                    {MC_SCAN, "T33,H4,G4,N5,P1,skip,nobias", "slow_decay"},
                    {MC_SCAN, "T9,N72,P40,gate", "typical"},
                    {MC_SCAN, "b3,T1,H4,G2,N16,P8,gate,skip,resumed", "typical"},
                    {MC_SCAN, "T140,H2,N8,P4,gate,skip,resumed,n8", "slow_decay"},
                    {MC_SCAN, "T130,H2,N4,P3,n5", "slow_decay"},
                    {MC_SCAN, "T520,H2,N4,P2,gate", "slow_decay"},
                    // Ranges.
                    {MC_SCAN, "T100,H2,N8,P4,resumed", "fast_decay"},
                    {MC_SCAN, "T70,H2,N8,P4", "large_step"},
                    {MC_SCAN, "T70,H2,N8,P4", "tiny_step"},
                    {MC_SCAN, "T40,H2,N8,P4,gate,skip", "saturated"},
                    {MC_SCAN, "T140,H2,N8,P4", "spike"},
                    {MC_SCAN, "T140,N8,P4,gate,skip", "constant"},
                    // Probes.
                    {MC_SCAN, "T200,N8,P4", "positive"},
                    {MC_SCAN, "T600,N2,P4", "counter"},
                    {MC_SCAN, "T270,N4,P12", "impulse"},
                    {MC_SCAN, "T140,N4,P12", "decay"},
                    {MC_SCAN, "T70,H2,N2,P12", "strong_decay"},
                    {MC_SCAN, "T70,H4,N2,P12", "step_range"},
                    {MC_SCAN, "T20,H12,N2,P4", "step_edges"},

                    {MC_LAYER, "b2,T35,H6,G2,N5,P3,d20,r3,skip", "typical"},
                    {MC_LAYER, "T70,H2,N8,P4,d12,K3,skip,chanskip,resumed", "slow_decay"},
                    {MC_LAYER, "T12,N64,P64,d32,skip", "typical", kScalarDecay},
                    {MC_LAYER, "T12,H72,N16,d36,skip", "initial", kDiagonalDecay},
                    {MC_LAYER, "T70,H2,G2,N4,P4,d12,skip,resumed,n6", "slow_decay"},
                    // Members and prompts that are shorter than the convolution, and its narrowest
                    // forms.
                    {MC_LAYER, "T9,H2,N4,P4,d8,skip,n5", "slow_decay"},
                    {MC_LAYER, "b3,T2,H2,N4,P4,d8,skip,resumed", "typical"},
                    {MC_LAYER, "b3,T1,H2,N4,P4,d8,skip", "typical"},
                    {MC_LAYER, "T9,H2,N4,P4,d8,K2", "typical"},
                    {MC_LAYER, "T9,H2,N4,P4,d8,K1,skip", "typical"},
                    {MC_LAYER, "T20,H2,N4,P4,d16,skip", "large_step"},
                    {MC_LAYER, "T20,H2,N4,P4,d16,skip", "saturated"},
                    {MC_LAYER, "T20,H2,N4,P4,d16,skip", "tiny_input"},
                    {MC_LAYER, "T20,H6,N4,P2,d16", "step_edges"},
                    {MC_LAYER, "T20,H2,N4,P4,d16", "huge_rate"},
                }},
               {kScalarDecay,
                {
                    // Past the usual limits of one size at a time, and with no tail.
                    {MC_SCAN, "T4097,N2,P7,S1", "faint_decay", 0, Tier::prefills},
                    {MC_SCAN, "T256,N8,P8,S2,gate,resumed", "slow_decay"},
                    {MC_SCAN, "T129,N4,P4,S1", "slow_decay"},
                    {MC_SCAN, "T5,N260,P3,S130", "typical"},
                    {MC_SCAN, "T5,N4,P136,S1,skip", "typical"},
                    {MC_SCAN, "T9,N4,P4,S1,R8,gate", "typical", kRotation},
                    {MC_SCAN, "T20,H2,N4,P4,S1,resumed", "pauses"},
                    {MC_SCAN, "T3,H2,N4,P12,S1", "deep_decay"},
                    {MC_LAYER, "T8,H16,N4,P2,S1,d16", "large_step", kRotation},
                    {MC_LAYER, "T8,H4,N4,P4,S1,d16", "tiny_step", kRotation},
                    {MC_LAYER, "T72,H2,N4,P4,S2,d8", "turning"},

                }},
               {kDiagonalDecay,
                {
                    // The authors' kernel works in chunks of up to 2,048 tokens.
                    {MC_SCAN, "T2100,N2,P2", "faint_decay", 0, Tier::prefills},
                    {MC_SCAN, "T256,N4,P4,gate,resumed", "slow_decay"},
                    {MC_SCAN, "T3,H2,N4,P12", "deep_decay"},
                }},
               {kConvolution,
                {{MC_LAYER, "T8,H4,N4,P4,d16", "tiny_step"},
                 {MC_LAYER, "T9,H2,N4,P4,d8,K7,skip", "typical"}}},
               {0,
                {{MC_SCAN, "b18,T3,N4,P2,S1,resumed", "typical"},
                 {MC_SCAN, "T35,H2,N4,P3,S2", "loud"},
                 {MC_SCAN, "T9,H2,N4,P3,S1,skip", "quiet"},
                 {MC_LAYER, "T12,H2,N4,P4,S1,d8", "huge_step"},
                 {MC_SCAN, "T12,H2,N4,P3,S1", "huge_step"},
                 // Options and sizes together, which each have a case of their own above.
                 {MC_SCAN, "b2,T20,H2,G2,N128,P64,S32,gate,resumed", "slow_decay", kScalarDecay},
                 {MC_SCAN, "T30,N128,P64,S32,skip,resumed,n3", "slow_decay", kScalarDecay},
                 {MC_SCAN, "T20,H4,G2,N4,P2,S1,gate,skip,resumed,n9", "slow_decay"},
                 {MC_SCAN, "T5,H16,G8,N4,P2,S1,skip", "typical"},
                 {MC_SCAN, "T3,N132,P68,S66,R2,skip,resumed", "typical", kRotation},
                 {MC_SCAN, "b2,T520,N2,P2,S1,R2", "slow_decay", 0, Tier::prefills},
                 {MC_SCAN, "T900,N2,P2,S1,n2", "slow_decay", 0, Tier::prefills},

                 {MC_LAYER, "T260,N4,P4,S1,d4,skip", "slow_decay", 0, Tier::prefills},
                 {MC_LAYER, "T3,H3,N2,P44,S1,d132,r2,skip", "typical"}}}})};
}

}  // namespace mambacheck
