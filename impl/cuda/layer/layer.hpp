#pragma once

#include <mambacheck/abi.h>

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

void run_layer(Layer layer, mc_path path, Context& context);

}  // namespace mambacheck::impl::cuda
