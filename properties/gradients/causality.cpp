// Gradients are causal. A loss on the tokens before t sends nothing to the tokens from t on.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backends/execute.hpp"
#include "core/gradients.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

// What the later tokens got, beside the size of the earlier tokens' gradients.
Finding leak(const reference::ExpectedTensor& expected, const Contract& contract, const Tensor& got,
             Index kept) {
  const reference::Limits limits(expected, contract, got.type());
  const auto later = [&](Index i) { return expected.spec.coordinate(i, "T") >= kept; };
  double usual = 0;
  for (Index i = 0; i < got.size(); ++i) usual += limits.magnitude(i) / got.size();
  return compare(expected.spec, "leak", got.size(), [&](Index i) {
    if (!later(i)) return Sample{0, 0, 0, 0, 0};
    return Sample{got.at(i), 0, got.at(i), limits.allowed(i), usual};
  });
}

Outcome causality(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0;
  recipe.sizes.state_gradients = false;
  recipe.sizes.T = std::max<Index>(recipe.sizes.T, 2);
  const Index kept = recipe.sizes.T * 2 / 3;
  Case problem = generate(recipe);
  const Layout layout = problem.layout();
  const TensorSpec& spec = *std::ranges::find(layout, kGradOut, &TensorSpec::name);
  Tensor& upstream = problem.inputs.at(kGradOut);
  upstream = transformed(
      upstream, [&](Index i, double value) { return spec.coordinate(i, "T") < kept ? value : 0; });

  const auto [results, contract] = execute(backend, problem, recipe.path);
  const auto& expectation = oracle.expect(problem, contract);
  Outcome outcome{.contract = changed_terms(contract)};
  for (const reference::ExpectedTensor& expected : expectation.tensors) {
    const auto got = results.find(expected.spec.name);
    if (got == results.end() || !expected.spec.axis("T") || expected.truth.empty()) continue;
    outcome.add(
        {leak(expected, contract, got->second, kept)},
        fmt::format("{} is zero from T={} on, yet those tokens got a gradient", kGradOut, kept));
  }
  return outcome;
}

}  // namespace

Property gradient_causality_property() {
  return {.name = "grad-causality",
          .run = causality,
          .sketches =
              {
                  {MC_SCAN, "T20,H2,N8,P4,S2,gate,skip", "slow_decay"},
                  {MC_SCAN, "T97,N4,P2,S1,R2", "slow_decay"},  // the cut is on a chunk's edge
              },
          .backward = true};
}

}  // namespace mambacheck
