// What the binding of every profile shares. Backends do not include this.
#pragma once

#include <mambacheck/abi.h>

#include <cstdint>

#include "common/arguments.hpp"
#include "common/bind.hpp"
#include "common/problem.hpp"

namespace mambacheck::impl {

inline void require(bool condition, const char* reason) {
  if (!condition) throw Refusal(MC_INVALID, reason);
}

// Checks a scan's sizes, and finds its number of sequences.
void bind_sequences(const mc_call& call, const Arguments& in, const Arguments& out, Scan& s);
// The input, the output and their sizes.
void bind_layer_ends(const Arguments& in, const Arguments& out, Layer& layer);

Scan bind_mamba3_scan(const mc_call& call, const Arguments& in, const Arguments& out);

}  // namespace mambacheck::impl
