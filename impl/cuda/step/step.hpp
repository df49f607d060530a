// What the step kernels have in common.
#pragma once

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda::step {

constexpr int kColumns = 128;  // the largest N
constexpr int kMostRanks = 4;

// Whether the sizes, types and strides are ones that the step kernels take.
bool has_usual_form(const Scan& scan, Type operand);

}  // namespace mambacheck::impl::cuda::step
