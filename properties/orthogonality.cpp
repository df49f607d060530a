// Orthogonality. With no decay and no input after the first token, each pair of the state keeps its
// length, and turns by the sum of its angles. Two rows of the batch get the same inputs, and their
// queries read the two halves of one pair, so the test sees the state through the outputs alone.
#include <algorithm>
#include <cmath>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

Case free_rotation(Recipe recipe) {
  Sizes& s = recipe.sizes;
  s.b = 2, s.members = 0, s.N = std::max<Index>(s.N, 2);
  s.resumed = s.gate = s.skip = false;
  s = recipe.profile->fit(MC_SCAN, s);
  Regime regime = parse_regime(recipe.regime);
  regime.decay = Regime::Decay::none;
  regime.spike = 0;
  regime.mix = Regime::Mix::one;
  regime.values = Regime::Values::positive;
  regime.keys = Regime::Keys::positive;

  Case problem = generate(recipe, regime);
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result()) continue;
    const Tensor drawn = problem.inputs.at(spec.name);
    const Index row_size = spec.axis("b") ? drawn.size() / 2 : drawn.size();
    problem.inputs.at(spec.name) = transformed(drawn, [&](Index i, double) -> double {
      const Index token = spec.coordinate(i, "T");
      if (spec.quantity == query)
        return i % s.N == pair_channel(s, token % (s.N / 2), i / row_size) ? 1 : 0;
      if (spec.quantity == query_bias || (spec.quantity == value && token > 0)) return 0;
      return spec.quantity == rank_factor ? std::abs(drawn.at(i)) : drawn.at(i % row_size);
    });
  }
  return problem;
}

// The same case with no angles gives each pair's length, and a budget in which the phase has no
// part.
Finding judge_length(Case problem, Contract contract, const Tensor& out, Oracle& oracle) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.quantity != angle && spec.quantity != angle_logit) continue;
    problem.inputs.at(spec.name) = Tensor(problem.inputs.at(spec.name).type(), spec.shape());
  }
  contract.phase_error = 0;
  const reference::Expectation& still = oracle.expect_impulse(problem, contract);
  const reference::Limits limits(still.out(), contract, out.type());
  const Index half = out.size() / 2;
  return compare(still.out().spec, "length", half, [&](Index i) {
    const double got = std::hypot(out.at(i), out.at(half + i));
    const double expected = std::hypot(limits.magnitude(i), limits.magnitude(half + i));
    return Sample{got, expected, got - expected,
                  std::hypot(limits.allowed(i), limits.allowed(half + i)), expected};
  });
}

Outcome orthogonality(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = free_rotation(recipe);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  Outcome outcome{.contract = changed_terms(contract)};
  if (problem.sizes.T == 0) return outcome;
  outcome.add({judge_length(problem, contract, results.at("out"), oracle)},
              "a pair did not keep its length");
  outcome.add(judge(oracle.expect_impulse(problem, contract), results),
              "the pairs keep their length, but do not turn by the sum of their angles");
  return outcome;
}

}  // namespace

Property orthogonality_property() {
  return {"orthogonality",
          orthogonality,
          {
              {MC_SCAN, "T1030,N8,P2,S3", "drift"},
              {MC_SCAN, "T140,H2,N8,P3,S2,R2", "typical"},
              {MC_SCAN, "T200,N64,P64,S16", "drift"},
          },
          kRotation};
}

}  // namespace mambacheck
