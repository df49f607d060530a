// Mamba-1 and Mamba-2, the selective scans, as the kernels see them.
//
// Both are a Scan with R = 1, S = 0 and neither adt nor lam: the step is softplus(dt + dt_bias),
// and adt is A times the step. Mamba-1 has a head for each channel, with P = 1. D is [H,P].
#pragma once

#include <mambacheck/abi.h>

#include <cstdint>

#include "common/problem.hpp"

namespace mambacheck::impl {

enum class Generation : std::uint8_t { mamba1, mamba2, mamba3 };

struct Selection {
  Generation generation = Generation::mamba3;
  View A;                 // [H,N] in Mamba-1, [H] in Mamba-2
  bool A_is_log = false;  // as in a layer: the rate is -exp(A)
  View dt_bias;           // [H], optional
};

struct Convolution {
  std::int64_t channels = 0, K = 0;
  View weight;          // [channels,K]
  View bias;            // [channels], optional
  View initial, final;  // [n,K-1,channels], optional
};

struct AnyScan : Scan {
  Selection selection;
};

// In Mamba-1, in_proj gives x and z, and x_proj gives dt_proj's input, B and C. In Mamba-2, in_proj
// gives z, x, B, C and dt.
struct AnyLayer : Layer {
  Selection selection;
  Convolution conv;
  View gated_norm;  // [H * P], in Mamba-2
};

// For every profile. They throw as bind_layer() does.
AnyScan bind_any_scan(const mc_call& call, DLDeviceType device);
AnyLayer bind_any_layer(const mc_call& call, DLDeviceType device);

// A backward call. Each view of `gradient` is that of the same view of `scan`: given for the output
// and the final state, and wanted for the rest. Any but the output's may be absent.
struct Backward {
  AnyScan scan, gradient;
};

bool is_backward(const mc_call& call);
Backward bind_backward(const mc_call& call, DLDeviceType device);

}  // namespace mambacheck::impl
