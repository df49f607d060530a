// Causality scaling. Tokens are appended after t, at growing magnitudes. The outputs up to t stay
// within one fixed limit, that of rounding, so a drift that grows with the magnitude fails.
#include <fmt/core.h>

#include <algorithm>

#include "backends/execute.hpp"
#include "core/text.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

// Driven one group at a time, so that their products stay finite, and a leak is traced to its
// source.
const std::vector<std::vector<Quantity>> kGroups = {{value, gate, layer_input},
                                                    {key, query},
                                                    {step, step_logit, mix, mix_logit},
                                                    {log_decay, angle, angle_logit}};

std::vector<double> magnitudes(const Recipe& recipe) {
  if (recipe.precision != MC_F16) return {1, 1e2, 1e4, 1e8};
  // Beyond, a correct kernel's operands overflow. Without a norm, a layer multiplies four of them.
  return {1, recipe.op == MC_LAYER && !recipe.profile->has(kKeyNorm) ? 4 : 1e2};
}

double driven(Quantity quantity, double magnitude, const Random& draw) {
  if (quantity == mix) return draw.uniform();
  if (quantity == step) return magnitude * draw.uniform(0.25, 0.5);
  return magnitude * draw.uniform(0.5, 1) * (quantity == log_decay ? -1 : draw.sign());
}

std::vector<std::string> names_in(const Case& problem, const std::vector<Quantity>& group) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : problem.layout()) {
    if (std::ranges::count(group, spec.quantity) > 0) names.push_back(spec.name);
  }
  return names;
}

Outcome causality(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0;
  recipe.sizes.T = std::max<Index>(recipe.sizes.T, 2);
  const Index kept = recipe.sizes.T * 2 / 3;
  const Case whole = generate(recipe), prefix = whole.tokens(0, kept);
  const Execution alone = execute(backend, prefix, recipe.path);
  const auto& expectation = oracle.expect(prefix, alone.contract);
  const std::size_t token_axis = expectation.out().spec.axis("T").value();

  const Random future = Random(recipe.seed)["future"];
  Outcome outcome{.contract = changed_terms(alone.contract)};
  for (const double magnitude : magnitudes(recipe)) {
    for (const std::vector<Quantity>& group : kGroups) {
      const std::vector<std::string> names = names_in(whole, group);
      if (names.empty()) continue;
      const Case variant =
          with_inputs(whole, group, [&](const TensorSpec& spec, Index i, double old) {
            if (spec.coordinate(i, "T") < kept) return old;
            return driven(spec.quantity, magnitude, future[spec.name][i]);
          });
      const Tensor out =
          execute(backend, variant, recipe.path).results.at("out").slice(token_axis, 0, kept);
      outcome.add(compare_runs(expectation, {{"out", out}}, alone.results, "drift"),
                  fmt::format("earlier outputs moved when tokens were appended from T={}, with {} "
                              "at magnitude {:g}",
                              kept, join(names), magnitude));
    }
  }
  return outcome;
}

}  // namespace

Property causality_property() {
  return {"causality", causality,
          sketches_for(
              {{kRotation,
                {
                    {MC_SCAN, "T32,H2,N16,P8,S4,gate,skip", "slow_decay"},
                    {MC_SCAN, "T97,N8,P4,S2,R2", "slow_decay"},  // the cut is on a chunk's edge
                    {MC_SCAN, "T20,N64,P64,S16,gate", "typical"},
                    {MC_LAYER, "b2,T20,H2,N8,P4,S2,d8,skip", "typical"},
                }},
               {kFixedRates,
                {
                    {MC_SCAN, "T32,H2,N16,P4,gate,skip", "slow_decay"},
                    {MC_SCAN, "T97,N8,P4", "slow_decay"},
                    {MC_SCAN, "T200,H2,N4,P2",
                     "slow_decay"},  // the third chunk must not reach the first two
                    {MC_LAYER, "b2,T20,H2,N8,P4,d8,skip", "typical"},
                }},
               // Many heads end just before a loud token, whose dt is in their last key's weight.
               {kTwoTaps, {{MC_SCAN, "b4,T2,H8,N4,P4,S1", "typical"}}}})};
}

}  // namespace mambacheck
