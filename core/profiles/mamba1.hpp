// The tensors of Mamba-1. In its sizes each of the E channels is a head: H = E, and P = 1.
#pragma once

#include "core/profile.hpp"

namespace mambacheck {

Profile mamba1_profile();

}  // namespace mambacheck
