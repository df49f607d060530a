// What the layers of Mamba-1 and Mamba-2 have in common: in_proj, a convolution, and out_proj.
#pragma once

#include "core/profile.hpp"

namespace mambacheck {

// Sets b, T, d, K and the options. Returns the width of out_proj's input, and the convolution's
// number of channels.
struct MixerWidths {
  Index inner, convolved;
};
MixerWidths measure_mixer(Tensors& tensors, Sizes& sizes);

// A layer's two input states may each be left out, and are then 0. Sets `resumed`.
void complete_states(Tensors& tensors, Sizes& sizes, const Profile& profile);

// The input, `out`, the convolution with its states, and the two projections. Their rows become
// what the blocks say.
Layout mixer_layout(const Sizes& sizes, Axis inner, const std::vector<Block>& projected,
                    const std::vector<Block>& convolved);

// Fills in a missing d and K.
Sizes fit_mixer(Traits traits, Op op, Sizes sizes);

}  // namespace mambacheck
