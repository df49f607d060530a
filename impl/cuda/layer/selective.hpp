// The layers of Mamba-1 and Mamba-2.
#pragma once

#include <mambacheck/abi.h>

#include "common/selective.hpp"
#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

void run_selective_layer(const AnyLayer& layer, mc_path path, Context& context);

}  // namespace mambacheck::impl::cuda
