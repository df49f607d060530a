// What a case weighs, for require_memory().
#pragma once

#include "core/case.hpp"
#include "core/limits.hpp"

namespace mambacheck::reference {

// Numbers of elements, as doubles so that products of them cannot overflow.
double input_count(const Case& problem);
double result_count(const Case& problem);

using mambacheck::require_memory;

}  // namespace mambacheck::reference
