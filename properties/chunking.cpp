// Chunk-size invariance. A kernel's chunks cannot be set from outside, so the sequence is moved
// against them: silent tokens are put in front of it, and its outputs must stay the same.
#include <fmt/core.h>

#include <algorithm>

#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

Outcome chunking(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0, recipe.sizes.resumed = false;
  const Index T = recipe.sizes.T = std::max<Index>(recipe.sizes.T, 2), silent = T / 5 | 1;
  const Case moved = with_inputs(generate(recipe), {Quantity::value},
                                 [&](const TensorSpec& spec, Index i, double old) {
                                   return spec.coordinate(i, "T") < silent ? 0 : old;
                                 });
  const Measured alone = measure(backend, moved.tokens(silent, T), recipe.path, oracle);
  Outcome outcome;
  outcome.add({compare_with_sum(
                  alone, {measure(backend, moved, recipe.path, oracle).slice("T", silent, T)})},
              fmt::format("the outputs changed when {} tokens with x = 0 were put in front, which "
                          "moves the edges of chunks",
                          silent));
  return outcome;
}

}  // namespace

Property chunking_property() {
  return {"chunking", chunking, {{MC_SCAN, "T330,N8,P4,S2,gate,skip", "slow_decay"}}};
}

}  // namespace mambacheck
