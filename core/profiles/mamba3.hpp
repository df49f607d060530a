// The tensors of the authors' model.
#pragma once

#include "core/profile.hpp"

namespace mambacheck {

Profile mamba3_profile(std::string_view name, bool has_own_scan);

// The rows of the layer's in_proj.weight, in order.
std::vector<Block> mamba3_projection(const Sizes& sizes);

}  // namespace mambacheck
