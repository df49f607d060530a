// Drift. One write turns by the same small angle at every token, and nothing decays, so that the
// roundings of the phase all go one way. It must keep its length and its phase to the end.
//
// Before the write, a few large angles wind the phase up as a million tokens would. A kernel that
// never reduces its summed angle then loses the small ones.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/comparison.hpp"
#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

constexpr Index kWindingTokens = 64;
// The longest prefill, so that a kernel that is quadratic in T can take part.
constexpr Index kTokensACall = 4000;

Case steady_rotation(const Recipe& recipe) {
  // By then the large angles have left the default contract's running sums.
  const Index settled = kWindingTokens + default_contract(recipe.precision).sum_window + 1;
  const bool winds = recipe.sizes.T > settled;
  return with_inputs(generate(recipe), {value, step, angle, angle_logit},
                     [=](const TensorSpec& spec, Index i, double old) {
                       const Index token = spec.coordinate(i, "T");
                       if (spec.quantity == value) return token == (winds ? settled : 0) ? old : 0;
                       if (!winds || token >= kWindingTokens) return old;
                       return spec.quantity == step ? 500.0 : 3.0;
                     });
}

Outcome drift(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0, recipe.sizes.resumed = recipe.sizes.gate = recipe.sizes.skip = false;
  recipe.regime = "steady";
  const Case problem = steady_rotation(recipe);
  const Execution run = execute(
      backend, problem, Schedule(problem.sizes.T / kTokensACall + 1, {recipe.path, kTokensACall}));
  const Tensor& out = run.results.at("out");
  Outcome outcome{.contract = changed_terms(run.contract)};
  if (out.size() == 0) return outcome;

  const reference::Expectation& expectation = oracle.expect_impulse(problem, run.contract);
  const reference::Limits limits(expectation.out(), run.contract, out.type());
  // The output crosses zero slowly, and is no less tested there.
  double amplitude = 0;
  for (Index i = 0; i < out.size(); ++i) amplitude = std::max(amplitude, limits.magnitude(i));
  outcome.add(
      {compare(expectation.out().spec, "error", out.size(),
               [&](Index i) {
                 return Sample{out.at(i), expectation.out().truth[i].hi, limits.error(i, out.at(i)),
                               limits.allowed(i), amplitude};
               })},
      "a steady rotation drifts; reduce the summed angle modulo 2 pi, or declare sum_window");
  return outcome;
}

}  // namespace

Property drift_property() {
  return {"drift",
          drift,
          {
              {MC_SCAN, "T4500,N2,P1,S1", "steady"},
              {MC_SCAN, "T105000,N2,P1,S1", "steady", 0, Tier::prefills},
          },
          kRotation};
}

}  // namespace mambacheck
