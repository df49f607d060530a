// The tensors of a call as JSON, for code that does not know the profiles. docs/workers.md has the
// fields.
#pragma once

#include "backends/backend.hpp"

namespace mambacheck {

// Of the case's inputs, only the types are used. One that is absent has its usual type.
std::string describe_call(const Request& request);

}  // namespace mambacheck
