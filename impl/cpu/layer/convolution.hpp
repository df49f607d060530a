#pragma once

#include <span>

#include "common/selective.hpp"
#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// Replaces rows [tokens, channels] by the silu of their causal convolution, and moves each
// segment's last inputs from its initial state to its final one.
template <class Real>
void convolve(const Convolution& conv, std::span<const Segment> segments, Matrix<Real> rows);

}  // namespace mambacheck::impl::cpu
