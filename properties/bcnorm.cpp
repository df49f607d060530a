// BCNorm. Each row of B and C has unit RMS over N before its weight and bias. So scaling one row's
// projection changes nothing, but for the effect of eps. A norm of the wrong size, or a bias that
// is rescaled, would be invariant too, so the output is also held to the reference.
#include <fmt/core.h>

#include <cmath>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

// By a power of two, so that the weights are not rounded again.
Case with_scaled_row(Case problem, Quantity which, double factor, const Random& random) {
  const Index N = problem.sizes.N;
  for (const TensorSpec& spec : problem.layout()) {
    for (const Block& block : spec.blocks) {
      if (block.quantity != which) continue;
      Tensor& tensor = problem.inputs.at(spec.name);
      const Index columns = tensor.size() / spec.axes[0].size,
                  first = block.first + N * random.below(block.count / N);
      tensor = transformed(tensor, [&](Index i, double old) {
        return i / columns >= first && i / columns < first + N ? factor * old : old;
      });
    }
  }
  return problem;
}

Outcome bcnorm(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  const reference::Expectation& expectation = oracle.expect(problem, contract);
  const Tensor& out = results.at("out");
  const reference::Limits limits(expectation.out(), contract, out.type());

  Outcome outcome{.contract = changed_terms(contract)};
  if (out.size() == 0) return outcome;
  for (const auto& [which, factor] :
       {std::pair(Quantity::key, 8.0), std::pair(Quantity::query, 0.125)}) {
    const Case scaled = with_scaled_row(problem, which, factor, Random(recipe.seed)["row"]);
    const Tensor got = execute(backend, scaled, recipe.path).results.at("out");
    const reference::Limits scaled_limits(oracle.expect(scaled, contract).out(), contract,
                                          got.type());
    const Finding finding = compare(expectation.out().spec, "change", out.size(), [&](Index i) {
      const double change = scaled_limits.error(i, got.at(i)) - limits.error(i, out.at(i));
      return Sample{got.at(i), got.at(i) - change, change,
                    limits.allowed(i) + scaled_limits.allowed(i), limits.magnitude(i)};
    });
    outcome.add({finding},
                fmt::format("the output changed when one row of {}'s projection was scaled by {}",
                            which == Quantity::key ? 'B' : 'C', factor));
  }
  outcome.add(judge(expectation, {{"out", out}}),
              "scaling a row changes nothing, but the output differs from the reference; if the "
              "scan passes, check "
              "that the norm is to unit RMS, and that the weight comes before the bias");
  return outcome;
}

}  // namespace

Property bcnorm_property() {
  return {"bcnorm",
          bcnorm,
          {
              {MC_LAYER, "T20,H4,G2,N8,P4,S2,d16", "typical"},
              {MC_LAYER, "T20,H2,N12,P6,S3,R2,d12", "typical"},
          },
          kKeyNorm};
}

}  // namespace mambacheck
