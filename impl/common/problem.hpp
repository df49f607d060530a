// A call as the kernels see it: checked, and with every profile's tensors on the same axes.
// These are plain structs, so that they can be passed to device code.
#pragma once

#include <cstdint>

namespace mambacheck::impl {

enum class Type : std::uint8_t { f64, f32, f16, bf16, i32, i64 };

// Strides count elements. An axis that the profile lacks, or of length 1, has stride 0.
struct View {
  void* data = nullptr;  // null if the tensor is absent
  Type type = Type::f32;
  std::int64_t stride[5] = {};
};

// Each member may be absent. An output may be the very memory of the matching input.
struct State {
  View h;      // [n,H,P,N]: turned by the angle if the scan is not dense
  View write;  // [n,H,P,N], dense only
  View angle;  // [n,H,S], with k and v in place of write
  View k;      // [n,H,R,N]
  View v;      // [n,H,P]
};

struct Scan {
  std::int64_t b = 0, T = 0, H = 0, G = 0, N = 0, P = 0, R = 0, S = 0;
  std::int64_t n = 0;  // sequences: b, or the members of a packed row
  // Dense: lam is the weight itself, phi = dt * angle, and each rank has its own x and out.
  // Otherwise lam is a logit, phi = -pi * tanh(angle) * dt, and out sums the ranks.
  bool dense = false;
  bool split_pairs = false;  // pairs are (k, k + N/2), not (2k, 2k + 1)

  View x;                         // [b,T,H,R,P]
  View B, C;                      // [b,T,G,R,N]
  View B_bias, C_bias;            // [H,R,N], optional
  View dt, adt, lam;              // [b,T,H]
  View angle;                     // [b,T,H,S]
  View z;                         // [b,T,H,P], optional
  View D;                         // [H], optional
  View mimo_x, mimo_z, mimo_out;  // [H,R,P], optional
  View norm;                      // [H,P], optional: an RMS norm over P before the gate
  double eps = 0;                 // of that norm, and of the layer's others
  View cu_seqlens;                // [n+1], optional
  State initial, final;
  View out;  // [b,T,H,R,P]
};

struct Linear {
  View weight;  // [rows, columns]
  View bias;    // [rows], optional
  std::int64_t rows = 0, columns = 0;
};

// The backend points the scan's per-token views at its own buffers. Parameters and states are
// bound.
struct Layer {
  Scan scan;
  std::int64_t d = 0;
  View input, out;      // [b,T,d]
  View B_norm, C_norm;  // [N]
  Linear in_proj, out_proj;

  // Not dense: in_proj gives z, x, B [R,G,N], C [R,G,N], dt, a, trap and angle.
  View dt_bias;                 // [H]
  bool softplus_decay = false;  // A = -softplus(a), in place of the heavy-tailed map

  // Dense: in_proj gives the gate.
  View input_norm;  // [d]
  View A_log;       // [H]
  Linear dt_proj, lam_proj, theta_proj, B_proj, C_proj, x_proj;
};

}  // namespace mambacheck::impl
