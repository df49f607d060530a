// Mamba-2's RMS norm over each group of channels.
#pragma once

#include "cuda/layer/matmul.hpp"

namespace mambacheck::impl::cuda {

// In place. The weight is [columns].
void normalize_groups(const Matrix& rows, Size groups, const View& weight, double eps,
                      Context& context);

}  // namespace mambacheck::impl::cuda
