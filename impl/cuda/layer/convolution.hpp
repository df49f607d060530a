// The causal convolution of Mamba-1 and Mamba-2, with its SiLU and its carried inputs.
#pragma once

#include "common/selective.hpp"
#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

// `from` and `to` are [b,T,channels], and are views of different Matrices from their first column
// on. The sequences are those of `scan`.
void convolve(Convolution conv, const Scan& scan, const View& from, const View& to,
              Context& context);

}  // namespace mambacheck::impl::cuda
