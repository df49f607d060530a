#pragma once

#include <mambacheck/abi.h>

#include "cuda/context.hpp"
#include "cuda/pending.hpp"

namespace mambacheck::impl::cuda {

void run_layer(Layer layer, mc_path path, const Pending& pending, Context& context);

}  // namespace mambacheck::impl::cuda
