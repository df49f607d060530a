// The gradients of a Mamba-3 or Mamba-2 scan, chunk by chunk from the last.
#pragma once

#include "common/selective.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
void run_backward(const Backward& call);

}  // namespace mambacheck::impl::cpu
