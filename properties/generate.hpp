// From a recipe to tensors.
#pragma once

#include "core/case.hpp"
#include "core/recipe.hpp"
#include "properties/regimes.hpp"

namespace mambacheck {

Case generate(const Recipe& recipe);
// With a regime that a property has adjusted.
Case generate(const Recipe& recipe, const Regime& regime);

// The token at which a channel's impulse comes: the start, either side of a chunk's edge, or the
// end.
Index impulse_token(const Sizes& sizes, Index row, Index head, Index channel);

// The channel of N that holds one half (0 or 1) of a pair.
Index pair_channel(const Sizes& sizes, Index pair, Index half);

}  // namespace mambacheck
