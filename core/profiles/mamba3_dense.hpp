// The tensors of the paper's recurrence, and of a layer with dense projections around it.
#pragma once

#include "core/profile.hpp"

namespace mambacheck {

Profile mamba3_dense_profile();

}  // namespace mambacheck
