// Forgetting. Once the decay has wiped the state, nothing of a loud past is left in the outputs:
// they are those of a sequence that started later, from no state.
#include <algorithm>

#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

// Each token decays by e^-1.5 or more, so these leave 1e-31 of the past.
constexpr Index kTokensToForget = 48;

Outcome forgetting(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0, recipe.sizes.resumed = true;
  const Index T = recipe.sizes.T = std::max(recipe.sizes.T, kTokensToForget + 8),
              past = (T - kTokensToForget) / 2;
  const Regime regime{.name = "forgetting",
                      .step = {-0.3, 0},
                      .decay = Regime::Decay::each_token,
                      .decay_range = {0.5, 0.8}};
  const double loud = recipe.precision == MC_F16 ? 16 : 0x1p20;
  const Case whole = with_inputs(generate(recipe, regime), {Quantity::value, Quantity::state},
                                 [&](const TensorSpec& spec, Index i, double old) {
                                   return spec.coordinate(i, "T") < past ? loud * old : old;
                                 });
  Case fresh = whole.tokens(past, T);
  for (const TensorSpec& spec : fresh.layout()) {
    if (spec.role == Role::initial_state) fresh.inputs.erase(spec.name);
  }
  fresh.sizes.resumed = false;

  Outcome outcome;
  outcome.add(
      {compare_with_sum(
          measure(backend, whole, recipe.path, oracle).slice("T", past + kTokensToForget, T),
          {measure(backend, fresh, recipe.path, oracle).slice("T", kTokensToForget, T - past)})},
      "the past still shows after its decay has reached 1e-31; T counts from there");
  return outcome;
}

}  // namespace

Property forgetting_property() {
  return {"forgetting", forgetting, {{MC_SCAN, "T100,H2,N8,P4,S2,skip", "fast_decay"}}};
}

}  // namespace mambacheck
