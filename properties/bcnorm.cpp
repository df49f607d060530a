// BCNorm. Each row of B and C has unit RMS over N before its weight and bias. So scaling one row's
// projection changes nothing, but for the effect of eps. A norm of the wrong size, or a bias that
// is rescaled, would be invariant too, so the output is also held to the reference.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

// By a power of two, so that the weights are not rounded again.
Case with_scaled_row(const Case& problem, Quantity which, double factor, const Random& random) {
  const Index N = problem.sizes.N;
  return with_inputs(problem, {Quantity::weight, Quantity::bias},
                     [&](const TensorSpec& spec, Index i, double old) {
                       const auto block = std::ranges::find(spec.blocks, which, &Block::quantity);
                       if (block == spec.blocks.end()) return old;
                       const Index first = block->first + N * random.below(block->count / N),
                                   row = spec.coordinate(i, spec.axes[0].label);
                       return row >= first && row < first + N ? factor * old : old;
                     });
}

// An error with another cause moves too when a row is scaled: a gross one by a small share of
// itself, and rounding noise by its own size. A missing norm moves the output by the output's size,
// and a wrong eps by many times its error. This is 0 for an output that is right.
double allowance_for_other_faults(const Tensor& out, const reference::Limits& limits) {
  double worst = 0, size = 0;
  for (Index i = 0; i < out.size(); ++i) {
    const double error = std::abs(limits.error(i, out.at(i)));
    if (!std::isfinite(error)) return std::numeric_limits<double>::infinity();
    size = std::max(size, limits.magnitude(i));
    if (error > limits.allowed(i)) worst = std::max(worst, error);
  }
  return std::max(worst / 8, std::min(4 * worst, size / 16));
}

Outcome bcnorm(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  const reference::Expectation& expectation = oracle.expect(problem, contract);
  const Tensor& out = results.at("out");
  const reference::Limits limits(expectation.out(), contract, out.type());

  Outcome outcome{.contract = changed_terms(contract)};
  if (out.size() == 0) return outcome;
  const std::vector<Finding> against_reference = judge(expectation, {{"out", out}});
  const double allowance = allowance_for_other_faults(out, limits);
  if (std::isinf(allowance)) {
    outcome.add(against_reference, "the output is not finite even before a row is scaled");
    return outcome;
  }
  for (const auto& [which, factor] :
       {std::pair(Quantity::key, 8.0), std::pair(Quantity::query, 0.125)}) {
    const Case scaled = with_scaled_row(problem, which, factor, Random(recipe.seed)["row"]);
    const Tensor got = execute(backend, scaled, recipe.path).results.at("out");
    const reference::Limits scaled_limits(oracle.expect(scaled, contract).out(), contract,
                                          got.type());
    const Finding finding = compare(expectation.out().spec, "change", out.size(), [&](Index i) {
      const double change = scaled_limits.error(i, got.at(i)) - limits.error(i, out.at(i));
      return Sample{got.at(i), got.at(i) - change, change,
                    limits.allowed(i) + scaled_limits.allowed(i) + allowance, limits.magnitude(i)};
    });
    outcome.add({finding},
                fmt::format("the output changed when one row of {}'s projection was scaled by {}",
                            which == Quantity::key ? 'B' : 'C', factor));
  }
  outcome.add(
      against_reference,
      "scaling a row changes nothing, but the output differs from the reference; if the "
      "scan passes, check that the norm is to unit RMS, and that the weight comes before the bias");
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
