// The tensors of Mamba-2.
#pragma once

#include "core/profile.hpp"

namespace mambacheck {

Profile mamba2_profile();

}  // namespace mambacheck
