// Gradients are finite wherever the true ones are: in a chunk's padded tail, and under decays whose
// inverse overflows. Budgets are too wide there to show more.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

// A kernel's intermediates may be larger than its results.
constexpr double kHeadroom = 32;

Finding finiteness(const TensorSpec& spec, const Tensor& got) {
  const std::vector<double> values = got.values();
  const auto is_bad = [](double value) { return !std::isfinite(value); };
  const auto first = std::ranges::find_if(values, is_bad);
  if (first == values.end()) return {spec.name, {{"finite"}}};
  return {spec.name,
          {{"finite", std::numeric_limits<double>::infinity(), spec.place(first - values.begin()),
            fmt::format("got {}; {} of {} elements are not finite", *first,
                        std::ranges::count_if(values, is_bad), values.size())}}};
}

Outcome finite(Backend& backend, const Recipe& recipe, Oracle& /*oracle*/) {
  const Case problem = generate(recipe);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  const auto fits = [limit = largest_finite(contract.narrow) / kHeadroom](const auto& gradient) {
    return std::ranges::all_of(gradient.second,
                               [&](reference::DoubleDouble v) { return std::abs(v.hi) < limit; });
  };
  if (!std::ranges::all_of(reference::compute_truth(problem, {reference::kDoubleBits}), fits))
    return {.skipped = "the true gradients nearly overflow this precision"};

  Outcome outcome{.contract = changed_terms(contract)};
  for (const TensorSpec& spec : problem.layout()) {
    const auto got = results.find(spec.name);
    if (spec.is_result() && got != results.end() && got->second.size() > 0)
      outcome.findings.push_back(finiteness(spec, got->second));
  }
  return outcome;
}

}  // namespace

Property gradient_finite_property() {
  return {.name = "grad-finite",
          .run = finite,
          .sketches =
              {
                  {MC_SCAN, "T1,N8,P4,S2,gate,skip", "fast_decay"},
                  {MC_SCAN, "T67,H2,N8,P4,S2,gate,skip", "fast_decay"},
                  {MC_SCAN, "T263,N4,P4,S2", "strong_decay"},
                  {MC_SCAN, "T140,N8,P4,S2,R2,resumed,gradstate", "huge_spike"},
                  {MC_SCAN, "T70,N64,P64,S16,gate,skip", "fast_decay", kScalarDecay},
                  {MC_SCAN, "T33,H2,N8,P4,S2,gate", "saturated"},
              },
          .backward = true};
}

}  // namespace mambacheck
