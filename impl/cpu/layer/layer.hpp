// The Mamba-3 layer, for every profile and path.
#pragma once

#include <mambacheck/abi.h>

#include "common/problem.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
void run_layer(const Layer& layer, mc_path path);

}  // namespace mambacheck::impl::cpu
