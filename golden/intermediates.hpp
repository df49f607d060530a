// Values from inside the reference, for finding the stage at which a port goes wrong.
#pragma once

#include "core/case.hpp"

namespace mambacheck {

inline constexpr const char* kIntermediatePrefix = "intermediate.";

// Adds them in F64, with their specs. They are not judged, since a kernel need not form them.
void add_intermediates(const Case& problem, Tensors& tensors, Layout& layout);

}  // namespace mambacheck
