#include "common/bind.hpp"

#include <array>
#include <string_view>

#include "common/bind_parts.hpp"

namespace mambacheck::impl {
namespace {

bool is_dense(const mc_call& call) {
  require(call.profile != nullptr, "the call names no profile");
  const std::string_view profile = call.profile;
  if (profile == "mamba3-dense") return true;
  if (profile == "mamba3" || profile == "mamba3-2.3.2") return false;
  throw Refusal(MC_UNSUPPORTED, "no kernel for the profile '" + std::string(profile) + "'");
}

State bind_dense_state(const Arguments& from, const Scan& s, const char* h, const char* write) {
  const Axes axes = {{s.n, 0}, {s.H, 1}, {s.N, 3}, {s.P, 2}};
  State state;
  state.h = from.optional(h, axes);
  state.write = from.optional(write, axes);
  return state;
}

using StateNames = std::array<const char*, 4>;

State bind_turned_state(const Arguments& from, const Scan& s, const StateNames& names) {
  const auto [angle, h, k, v] = names;
  State state;
  if (!from.has(angle) && !from.has(h) && !from.has(k) && !from.has(v)) return state;
  state.angle = from.required(angle, {{s.n, 0}, {s.H, 1}, {s.S, 2}});
  state.h = from.required(h, {{s.n, 0}, {s.H, 1}, {s.P, 2}, {s.N, 3}});
  const bool has_rank_axis = s.split_pairs || (from.has(k) && from.find(k)->ndim == 4);
  state.k = has_rank_axis ? from.required(k, {{s.n, 0}, {s.R, 2}, {s.H, 1}, {s.N, 3}})
                          : from.required(k, {{s.n, 0}, {s.H, 1}, {s.N, 3}});
  state.v = from.required(v, {{s.n, 0}, {s.H, 1}, {s.P, 2}});
  return state;
}

// What scans and layers share, once the sizes are known.
void bind_states(const mc_call& call, const Arguments& in, const Arguments& out, Scan& s) {
  bind_sequences(call, in, out, s);
  if (s.dense) {
    s.initial = bind_dense_state(in, s, "initial_h", "initial_write");
    s.final = bind_dense_state(out, s, "final_h", "final_write");
  } else {
    s.initial = bind_turned_state(
        in, s, {"Input_Angle_State", "Input_SSM_State", "Input_K_State", "Input_V_State"});
    s.final = bind_turned_state(
        out, s, {"Final_Angle_State", "Final_SSM_State", "Final_K_State", "Final_V_State"});
  }
}

void bind_dense_scan(const Arguments& in, const Arguments& out, Scan& s) {
  const auto x = in.shape("x", 5);
  s.b = x[0], s.T = x[1], s.H = s.G = x[2], s.R = x[3], s.P = x[4];
  s.N = in.shape("B", 5)[4];
  s.S = s.N / 2;
  const Axes values = {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.R, 3}, {s.P, 4}};
  const Axes keys = {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.R, 3}, {s.N, 4}};
  const Axes scalars = {{s.b, 0}, {s.T, 1}, {s.H, 2}};
  s.x = in.required("x", values);
  s.B = in.required("B", keys);
  s.C = in.required("C", keys);
  s.dt = in.required("dt", scalars);
  s.adt = in.required("adt", scalars);
  s.lam = in.required("lam", scalars);
  s.angle = in.required("theta", {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.S, 3}});
  s.out = out.required("out", values);
}

void bind_turned_scan(const Arguments& in, const Arguments& out, Scan& s) {
  const auto v = in.shape("V", 4);
  s.b = v[0], s.T = v[1], s.H = v[2], s.P = v[3];
  s.split_pairs = in.has("Q") && in.find("Q")->ndim == 5;
  const auto q = in.shape("Q", s.split_pairs ? 5 : 4);
  s.R = s.split_pairs ? q[2] : 1, s.G = q[q.size() - 2], s.N = q.back();
  s.S = in.shape("Angles", 4)[3];

  const auto keys = [&](const char* name) {
    return s.split_pairs ? in.required(name, {{s.b, 0}, {s.T, 1}, {s.R, 3}, {s.G, 2}, {s.N, 4}})
                         : in.required(name, {{s.b, 0}, {s.T, 1}, {s.G, 2}, {s.N, 4}});
  };
  const auto bias = [&](const char* name) {
    return s.split_pairs ? in.required(name, {{s.H, 0}, {s.R, 1}, {s.N, 2}})
                         : in.required(name, {{s.H, 0}, {s.N, 2}});
  };
  const Axes values = {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.P, 4}};
  const Axes scalars = {{s.b, 0}, {s.H, 2}, {s.T, 1}};
  s.x = in.required("V", values);
  s.B = keys("K");
  s.C = keys("Q");
  s.B_bias = bias("K_bias");
  s.C_bias = bias("Q_bias");
  s.dt = in.required("DT", scalars);
  s.adt = in.required("ADT", scalars);
  s.lam = in.required("Trap", scalars);
  s.angle = in.required("Angles", {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.S, 3}});
  s.z = in.optional("Z", {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.P, 3}});
  s.D = in.optional("D", {{s.H, 0}});
  if (s.split_pairs) {
    const Axes factors = {{s.H, 0}, {s.R, 1}, {s.P, 2}};
    s.mimo_x = in.required("MIMO_V", factors);
    if (in.has("Z")) s.mimo_z = in.required("MIMO_Z", factors);
    s.mimo_out = in.required("MIMO_Out", factors);
  }
  s.out = out.required("out", values);
}

Linear bind_linear(const Arguments& in, const char* weight, const char* bias, std::int64_t rows,
                   std::int64_t columns) {
  return {in.required(weight, {{rows, 0}, {columns, 1}}),
          bias != nullptr ? in.required(bias, {{rows, 0}}) : View{}, rows, columns};
}

void bind_dense_layer(const Arguments& in, Layer& l) {
  Scan& s = l.scan;
  const auto bias = in.shape("B_bias", 3);
  s.H = s.G = bias[0], s.N = bias[1], s.R = bias[2];
  require(s.H > 0 && l.d % s.H == 0, "the model width must be a multiple of the number of heads");
  s.P = l.d / s.H;
  s.S = s.N / 2;
  s.B_bias = in.required("B_bias", {{s.H, 0}, {s.N, 2}, {s.R, 1}});
  s.C_bias = in.required("C_bias", {{s.H, 0}, {s.N, 2}, {s.R, 1}});
  l.input_norm = in.required("norm.weight", {{l.d, 0}});
  l.A_log = in.required("A_log", {{s.H, 0}});
  l.dt_proj = bind_linear(in, "dt_proj.weight", "dt_proj.bias", s.H, l.d);
  l.lam_proj = bind_linear(in, "lam_proj.weight", "lam_proj.bias", s.H, l.d);
  l.theta_proj = bind_linear(in, "theta_proj.weight", "theta_proj.bias", s.H * s.S, l.d);
  l.B_proj = bind_linear(in, "B_proj.weight", "B_proj.bias", s.H * s.R * s.N, l.d);
  l.C_proj = bind_linear(in, "C_proj.weight", "C_proj.bias", s.H * s.R * s.N, l.d);
  l.x_proj = bind_linear(in, "x_proj.weight", "x_proj.bias", l.d * s.R, l.d);
  l.in_proj = bind_linear(in, "in_proj.weight", "in_proj.bias", l.d * s.R, l.d);
  l.out_proj = bind_linear(in, "out_proj.weight", "out_proj.bias", l.d, l.d * s.R);
}

void bind_turned_layer(const Arguments& in, Layer& l) {
  Scan& s = l.scan;
  const auto bias = in.shape("B_bias", 3);
  s.H = bias[0], s.R = bias[1], s.N = bias[2];
  s.split_pairs = in.has("mimo_x");
  const std::int64_t inner = in.shape("out_proj.weight", 2)[1];
  const std::int64_t rows = in.shape("in_proj.weight", 2)[0];
  require(s.H > 0 && s.R > 0 && s.N > 0, "tensor 'B_bias' is empty");
  require(s.split_pairs || s.R == 1, "a rank above 1 needs the tensor 'mimo_x'");
  require(inner % s.H == 0, "the columns of 'out_proj.weight' must be a multiple of the heads");
  s.P = inner / s.H;
  const std::int64_t rest = rows - 2 * inner - 3 * s.H;
  s.G = rest / (2 * s.R * s.N);
  s.S = rest % (2 * s.R * s.N);
  require(s.G > 0 && (s.S == s.N / 4 || s.S == s.N / 2),
          "tensor 'in_proj.weight' must have 2HP + 2RGN + 3H + S rows, with S = N/4 or N/2");

  s.B_bias = in.required("B_bias", {{s.H, 0}, {s.R, 1}, {s.N, 2}});
  s.C_bias = in.required("C_bias", {{s.H, 0}, {s.R, 1}, {s.N, 2}});
  s.D = in.optional("D", {{s.H, 0}});
  if (s.split_pairs) {
    const Axes factors = {{s.H, 0}, {s.R, 1}, {s.P, 2}};
    s.mimo_x = in.required("mimo_x", factors);
    s.mimo_z = in.required("mimo_z", factors);
    s.mimo_out = in.required("mimo_o", factors);
  }
  s.norm = in.optional("norm.weight", {{inner, 1}});
  s.norm.stride[0] = s.P * s.norm.stride[1];
  l.dt_bias = in.required("dt_bias", {{s.H, 0}});
  l.in_proj = bind_linear(in, "in_proj.weight", nullptr, rows, l.d);
  l.out_proj = bind_linear(in, "out_proj.weight", nullptr, l.d, inner);
}

}  // namespace

void bind_sequences(const mc_call& call, const Arguments& in, const Arguments& out, Scan& s) {
  require(s.H > 0 && s.G > 0 && s.N > 0 && s.P > 0 && s.R > 0, "H, G, N, P and R must be positive");
  require(s.H % s.G == 0, "the number of heads must be a multiple of the number of groups");
  require(2 * s.S <= s.N, "there are more angles than pairs: S must be at most N/2");
  require(call.path != MC_STEP || s.T == 1, "a step takes exactly one token");
  require(!in.has("opaque_state") && !out.has("opaque_state"), "the state is not opaque");
  s.n = s.b;
  if (in.has("cu_seqlens")) {
    require(s.b == 1, "packed sequences need a batch of 1");
    require(call.path != MC_STEP, "a step takes no cu_seqlens");
    s.n = in.shape("cu_seqlens", 1)[0] - 1;
    require(s.n > 0, "cu_seqlens needs at least two entries");
    s.cu_seqlens = in.offsets("cu_seqlens", s.n + 1);
  }
}

void bind_layer_ends(const Arguments& in, const Arguments& out, Layer& layer) {
  Scan& s = layer.scan;
  const auto input = in.shape("input", 3);
  s.b = input[0], s.T = input[1], layer.d = input[2];
  require(layer.d > 0, "the model width must be positive");
  layer.input = in.required("input", {{s.b, 0}, {s.T, 1}, {layer.d, 2}});
  layer.out = out.required("out", {{s.b, 0}, {s.T, 1}, {layer.d, 2}});
}

Scan bind_mamba3_scan(const mc_call& call, const Arguments& in, const Arguments& out) {
  Scan scan;
  scan.dense = is_dense(call);
  (scan.dense ? bind_dense_scan : bind_turned_scan)(in, out, scan);
  bind_states(call, in, out, scan);
  return scan;
}

Layer bind_layer(const mc_call& call, DLDeviceType device) {
  const Arguments in(call.inputs, call.input_count, device);
  const Arguments out(call.outputs, call.output_count, device);
  Layer layer;
  Scan& s = layer.scan;
  s.dense = is_dense(call);
  require(call.eps > 0, "a layer's eps must be positive");
  s.eps = call.eps;
  layer.softplus_decay = std::string_view(call.profile) == "mamba3-2.3.2";
  bind_layer_ends(in, out, layer);
  (s.dense ? bind_dense_layer : bind_turned_layer)(in, layer);
  layer.B_norm = in.required("B_norm.weight", {{s.N, 0}});
  layer.C_norm = in.required("C_norm.weight", {{s.N, 0}});
  bind_states(call, in, out, s);
  return layer;
}

}  // namespace mambacheck::impl
