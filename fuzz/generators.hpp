// RapidCheck generators. Recipes are what shrinks: towards small sizes, no options, and seed 0.
#pragma once

#include <rapidcheck.h>

#include <ostream>

#include "core/recipe.hpp"

namespace mambacheck {

// Of the profiles that have those traits.
rc::Gen<Recipe> any_recipe(Op op, Path path, Index most_tokens = 200, Traits needs = 0);

// So that RapidCheck prints a counterexample as its id.
std::ostream& operator<<(std::ostream& stream, const Recipe& recipe);

}  // namespace mambacheck
