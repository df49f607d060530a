// RapidCheck generators. Recipes are what shrinks: towards small sizes, no options, and seed 0.
#pragma once

#include <rapidcheck.h>

#include <ostream>

#include "properties/plan.hpp"

namespace mambacheck {

// Of the profiles that have those traits.
rc::Gen<Recipe> any_recipe(Op op, Path path, Index most_tokens = 200, Traits needs = 0);

// Any property of the selection on any recipe. For `reference`, also in any calls and layout.
rc::Gen<PlannedCase> any_case(const Selection& selection);

// So that RapidCheck prints a counterexample as its id.
std::ostream& operator<<(std::ostream& stream, const Recipe& recipe);

}  // namespace mambacheck
