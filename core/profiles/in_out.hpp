// Mamba-1's layer as some libraries store it: linear weights [in, out] and the convolution [E, K],
// under names of their own, and one sequence with no batch axis.
#pragma once

#include "core/case.hpp"

namespace mambacheck {

inline constexpr std::string_view kInOutLayout = "in-out";

// Whether some tensor has a name of this layout.
bool is_in_out(const Tensors& tensors);

// To the profile's own names and shapes. An InputError speaks of the names that it was given.
Tensors from_in_out(Tensors tensors);

// Throws an InputError if the layout has no room for the case.
void require_in_out(const Case& problem);
// What is named after a result, such as "out.allowed_error", follows that result. Tensors that the
// layout does not know stay as they are.
Tensors to_in_out(const Tensors& tensors);
TensorSpec to_in_out(TensorSpec spec);

}  // namespace mambacheck
