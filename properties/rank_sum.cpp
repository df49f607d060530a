// MIMO is a sum of rank-one runs: each rank of C reads what every rank of B and x has written.
#include <algorithm>

#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

Case one_rank(const Case& whole, Index reading, Index writing) {
  Case part = whole;
  part.sizes.R = 1;
  for (const TensorSpec& spec : whole.layout()) {
    if (spec.is_result() || !spec.axis("R")) continue;
    const bool writes = spec.quantity == Quantity::key || spec.quantity == Quantity::key_bias ||
                        spec.quantity == Quantity::value || spec.name == "MIMO_V";
    const Index rank = writes ? writing : reading;
    part.inputs.at(spec.name) = whole.inputs.at(spec.name).slice(*spec.axis("R"), rank, rank + 1);
  }
  return part;
}

Outcome rank_sum(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  Sizes& s = recipe.sizes;
  s.T = std::max<Index>(s.T, 1), s.R = std::clamp<Index>(s.R, 2, 4), s.resumed = s.skip = false;
  s = recipe.profile->fit(MC_SCAN, s);
  const Case problem = generate(recipe);
  const Measured whole = measure(backend, problem, recipe.path, oracle);

  Outcome outcome;
  std::vector<Measured> parts;
  for (Index reading = 0; reading < s.R; ++reading) {
    for (Index writing = 0; writing < s.R; ++writing)
      parts.push_back(measure(backend, one_rank(problem, reading, writing), recipe.path, oracle));
    // An output with no rank axis is the sum over the reading ranks too.
    if (!whole.spec.axis("R") && reading + 1 < s.R) continue;
    outcome.add({compare_with_sum(whole.slice("R", reading, reading + 1), parts)},
                "the output is not the sum of the runs of each pair of ranks");
    parts.clear();
  }
  return outcome;
}

}  // namespace

Property rank_sum_property() {
  return {"rank-sum", rank_sum, {{MC_SCAN, "T35,H2,N8,P4,S2,R2,gate", "typical"}}, kRotation};
}

}  // namespace mambacheck
