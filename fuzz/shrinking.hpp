#pragma once

#include <rapidcheck.h>

#include "properties/plan.hpp"

namespace mambacheck {

// A case with its simpler ones: fewer calls, smaller sizes, fewer options, plain inputs and seed 0.
rc::Shrinkable<PlannedCase> shrinkable(const PlannedCase& planned);

}  // namespace mambacheck
