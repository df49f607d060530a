// Parity tracking. A pair of the state is set to 1, and each 1 of a string of bits turns it by half
// a turn. The output is then +1 after an even number of them, and -1 after an odd one.
#include <algorithm>
#include <numbers>

#include "backends/execute.hpp"
#include "properties/comparison.hpp"
#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

// Of the element's row, head and token; the first token, which writes, has none.
bool bit_at(const Random& bits, const TensorSpec& spec, Index i, Index token) {
  return token > 0 && bits[spec.coordinate(i, "b")][spec.coordinate(i, "H")][token].sign() > 0;
}

Case parity_machine(Recipe recipe, const Random& bits) {
  Sizes& s = recipe.sizes;
  s.members = 0, s.R = 1, s.N = std::max<Index>(s.N, 2), s.S = std::max<Index>(s.S, 1);
  s.resumed = s.gate = s.skip = false;
  s = recipe.profile->fit(MC_SCAN, s);
  const Case drawn =
      generate(recipe, {.name = "parity", .decay = Regime::Decay::none, .mix = Regime::Mix::one});

  // The half turn is in dt, which is wide, unless the profile multiplies by pi itself.
  const bool times_pi = std::ranges::count(drawn.layout(), angle_logit, &TensorSpec::quantity) > 0;
  return with_inputs(
      drawn, {value, key, query, key_bias, query_bias, rank_factor, step, angle, angle_logit},
      [&](const TensorSpec& spec, Index i, double) -> double {
        const Index token = spec.coordinate(i, "T");
        switch (spec.quantity) {
          case value:
            return token == 0 ? 1 : 0;
          case key:
          case query:
            return spec.coordinate(i, "N") == 0 ? 1 : 0;
          case step:
            if (bit_at(bits, spec, i, token)) return times_pi ? 1 : std::numbers::pi;
            return token == 0 ? 1 : 0;
          case angle_logit:
            return 30;
          default:
            return spec.quantity == key_bias || spec.quantity == query_bias ? 0 : 1;
        }
      });
}

Outcome parity(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Random bits = Random(recipe.seed)["bits"];
  const Case problem = parity_machine(recipe, bits);
  const Execution run = execute(backend, problem, recipe.path);
  const Tensor& out = run.results.at("out");
  Outcome outcome{.contract = changed_terms(run.contract)};
  if (out.size() == 0) return outcome;

  const reference::Expectation& expectation = oracle.expect_impulse(problem, run.contract);
  const TensorSpec& spec = expectation.out().spec;
  const reference::Limits limits(expectation.out(), run.contract, out.type());
  const Index token_stride = problem.sizes.H * problem.sizes.P;
  std::vector<double> signs(out.size(), 1);
  for (Index i = 0; i < out.size(); ++i) {
    const Index token = spec.coordinate(i, "T");
    if (token > 0) signs[i] = signs[i - token_stride] * (bit_at(bits, spec, i, token) ? -1 : 1);
  }
  outcome.add(
      {compare(spec, "error", out.size(),
               [&](Index i) {
                 return Sample{out.at(i), signs[i], out.at(i) - signs[i], limits.allowed(i), 1};
               })},
      "half turns do not track the parity of a string of bits");
  return outcome;
}

}  // namespace

Property parity_property() {
  return {"parity", parity, {{MC_SCAN, "b2,T135,H2,N4,P2,S1", "typical"}}, kRotation};
}

}  // namespace mambacheck
