// An extension of the ABI for SISO decoding: recent writes wait beside the state, so that most
// steps only read it. docs/cuda-kernels.md has the rules.
#pragma once

#include <mambacheck/abi.h>

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

constexpr int kPendingRows = 8;

struct Pending {
  View writes;        // [n,H,kPendingRows,N+P], or absent
  bool kept = false;  // whether the call updates them, or else returns an ordinary state
};

// Throws a Refusal if the call breaks the rules. Reads no tensor's data.
Pending bind_pending(const mc_call& call, const Scan& scan);

}  // namespace mambacheck::impl::cuda
