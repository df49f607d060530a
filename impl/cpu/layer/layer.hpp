// The layer, for every profile and path.
#pragma once

#include <mambacheck/abi.h>

#include "common/selective.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
void run_layer(const AnyLayer& layer, mc_path path);

}  // namespace mambacheck::impl::cpu
