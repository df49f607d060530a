// The tensors of a backward pass follow from those of the forward one, whatever the profile.
#pragma once

#include "core/case.hpp"

namespace mambacheck {

inline constexpr const char* kGradOut = "grad_out";

inline std::string gradient_name(std::string_view tensor) {
  return std::string("grad_").append(tensor);
}

// The forward inputs and the gradients on its results go in, and the inputs' gradients come out.
// Those of the input states are final states, since the pass ends there.
Layout backward_layout(const Layout& forward, const Sizes& sizes);

// Notes in the sizes which gradients a file has, and brings them to their usual form. Gradients on
// final states that are left out beside others become zeros.
void measure_gradients(const Layout& forward, Tensors& tensors, Sizes& sizes);

// The gradients that a case asks for, and that are not among the results.
std::vector<std::string> missing_gradients(const Case& problem, const Tensors& results);

}  // namespace mambacheck
