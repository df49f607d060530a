#pragma once

#include <functional>

#include "core/tensor.hpp"

namespace mambacheck {

// Calls body(0) to body(count - 1) on all cores, and rethrows an exception from any of them.
// Inside another such loop it runs in order, on the calling thread.
void parallel_for(Index count, const std::function<void(Index)>& body);

int thread_count();

}  // namespace mambacheck
