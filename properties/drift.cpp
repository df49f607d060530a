// Drift. One write turns by the same small angle at every token, and nothing decays, so that the
// roundings of the phase all go one way. It must keep its length and its phase to the end.
#include <algorithm>
#include <numbers>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/impulse_response.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

// The longest prefill, so that a kernel that is quadratic in T can take part.
constexpr Index kTokensACall = 4000;

// A step that never reduces its angle takes some 50,000 calls to fail, but shows at once.
bool has_unreduced_angle(const Case& problem, const Tensors& results) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.quantity != Quantity::state_angle || !results.contains(spec.name)) continue;
    return std::ranges::any_of(results.at(spec.name).values(),
                               [](double angle) { return std::abs(angle) > 4 * std::numbers::pi; });
  }
  return false;
}

Outcome drift(Backend& backend, const Recipe& given, Oracle& /*oracle*/) {
  Recipe recipe = given;
  recipe.sizes.members = 0, recipe.sizes.resumed = false;
  const Case problem = with_inputs(generate(recipe), {Quantity::value},
                                   [](const TensorSpec& spec, Index i, double old) {
                                     return spec.coordinate(i, "T") == 0 ? old : 0;
                                   });
  const Schedule calls(problem.sizes.T / kTokensACall + 1, {recipe.path, kTokensACall});
  const Execution run = execute(backend, problem, calls);

  Outcome outcome{.contract = changed_terms(run.contract)};
  outcome.add(judge(expect_impulse_response(problem, run.contract), run.results),
              "a steady rotation drifts; a summed angle must be reduced modulo 2 pi, or sum_window "
              "declared");
  if (has_unreduced_angle(problem, run.results))
    outcome.notes.emplace_back(
        "advice: the angle state is not reduced modulo 2 pi, so long runs lose their phase; --full "
        "measures it");
  return outcome;
}

}  // namespace

Property drift_property() {
  return {"drift",
          drift,
          {
              {MC_SCAN, "T100000,N4,P1,S2", "steady"},
              {MC_SCAN, "T300,N4,P1,S2", "drift"},
          },
          kRotation};
}

}  // namespace mambacheck
