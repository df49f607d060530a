#include "common/selective.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/bind_parts.hpp"

namespace mambacheck::impl {
namespace {

Generation generation_of(const mc_call& call) {
  require(call.profile != nullptr, "the call names no profile");
  const std::string_view profile = call.profile;
  if (profile == "mamba1") return Generation::mamba1;
  return profile == "mamba2" ? Generation::mamba2 : Generation::mamba3;
}

void bind_states(const mc_call& call, const Arguments& in, const Arguments& out, Scan& s) {
  s.R = 1;
  bind_sequences(call, in, out, s);
  if (generation_of(call) == Generation::mamba1) {
    const Axes axes = {{s.n, 0}, {s.H, 1}, {s.N, 3}};
    s.initial.h = in.optional("initial_state", axes);
    s.final.h = out.optional("last_state", axes);
  } else {
    const Axes axes = {{s.n, 0}, {s.H, 1}, {s.P, 2}, {s.N, 3}};
    s.initial.h = in.optional("initial_states", axes);
    s.final.h = out.optional("final_states", axes);
  }
}

View bind_skip(const Arguments& in, const Scan& s) {
  const bool each_channel = in.has("D") && in.find("D")->ndim == 2;
  return each_channel ? in.required("D", {{s.H, 0}, {s.P, 1}}) : in.optional("D", {{s.H, 0}});
}

void bind_mamba1_scan(const Arguments& in, const Arguments& out, AnyScan& s) {
  const auto u = in.shape("u", 3);
  s.b = u[0], s.H = u[1], s.T = u[2], s.P = 1;
  s.N = in.shape("A", 2)[1];
  const auto grouped = [&](const char* name) { return in.has(name) && in.find(name)->ndim == 4; };
  s.G = grouped("B") ? in.shape("B", 4)[1] : grouped("C") ? in.shape("C", 4)[1] : 1;
  const auto keys = [&](const char* name) {
    return grouped(name) ? in.required(name, {{s.b, 0}, {s.G, 2}, {s.N, 4}, {s.T, 1}})
                         : in.required(name, {{s.b, 0}, {s.N, 4}, {s.T, 1}});
  };
  const Axes channels = {{s.b, 0}, {s.H, 2}, {s.T, 1}};
  s.x = in.required("u", channels);
  s.dt = in.required("delta", channels);
  s.z = in.optional("z", channels);
  s.B = keys("B");
  s.C = keys("C");
  s.D = in.optional("D", {{s.H, 0}});
  s.selection.A = in.required("A", {{s.H, 0}, {s.N, 1}});
  s.selection.dt_bias = in.optional("delta_bias", {{s.H, 0}});
  s.out = out.required("out", channels);
}

void bind_mamba2_scan(const Arguments& in, const Arguments& out, AnyScan& s) {
  const auto x = in.shape("x", 4), B = in.shape("B", 4);
  s.b = x[0], s.T = x[1], s.H = x[2], s.P = x[3], s.G = B[2], s.N = B[3];
  const Axes values = {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.P, 4}};
  const Axes keys = {{s.b, 0}, {s.T, 1}, {s.G, 2}, {s.N, 4}};
  s.x = in.required("x", values);
  s.dt = in.required("dt", {{s.b, 0}, {s.T, 1}, {s.H, 2}});
  s.z = in.optional("z", {{s.b, 0}, {s.T, 1}, {s.H, 2}, {s.P, 3}});
  s.B = in.required("B", keys);
  s.C = in.required("C", keys);
  s.D = bind_skip(in, s);
  s.selection.A = in.required("A", {{s.H, 0}});
  s.selection.dt_bias = in.optional("dt_bias", {{s.H, 0}});
  s.out = out.required("out", values);
}

AnyScan bind_any_scan(const mc_call& call, const Arguments& in, const Arguments& out) {
  const Generation generation = generation_of(call);
  if (generation == Generation::mamba3) return {bind_mamba3_scan(call, in, out), {}};
  AnyScan scan;
  scan.selection.generation = generation;
  (generation == Generation::mamba1 ? bind_mamba1_scan : bind_mamba2_scan)(in, out, scan);
  bind_states(call, in, out, scan);
  return scan;
}

Linear bind_linear(const Arguments& in, const std::string& name, std::int64_t rows,
                   std::int64_t columns) {
  const std::string weight = name + ".weight", bias = name + ".bias";
  return {in.required(weight.c_str(), {{rows, 0}, {columns, 1}}),
          in.optional(bias.c_str(), {{rows, 0}}), rows, columns};
}

void bind_mamba1_layer(const Arguments& in, AnyLayer& l) {
  Scan& s = l.scan;
  s.H = l.conv.channels, s.N = in.shape("A_log", 2)[1], s.G = s.P = 1;
  const std::int64_t rank = in.shape("dt_proj.weight", 2)[1];
  require(rank > 0, "tensor 'dt_proj.weight' is empty");
  l.selection.A = in.required("A_log", {{s.H, 0}, {s.N, 1}});
  s.D = in.optional("D", {{s.H, 0}});
  l.in_proj = bind_linear(in, "in_proj", 2 * s.H, l.d);
  l.x_proj = bind_linear(in, "x_proj", rank + 2 * s.N, s.H);
  l.dt_proj = bind_linear(in, "dt_proj", s.H, rank);
  l.selection.dt_bias = std::exchange(l.dt_proj.bias, {});
}

void bind_mamba2_layer(const mc_call& call, const Arguments& in, AnyLayer& l) {
  Scan& s = l.scan;
  require(call.eps > 0, "a layer's eps must be positive");
  require(call.groups >= 0, "the number of groups must not be negative");
  s.eps = call.eps;
  s.G = std::max<std::int64_t>(call.groups, 1);
  s.H = in.shape("A_log", 1)[0];
  const std::int64_t inner = in.shape("out_proj.weight", 2)[1], keys = l.conv.channels - inner;
  require(s.H > 0 && inner % s.H == 0,
          "the columns of 'out_proj.weight' must be a multiple of the heads");
  require(keys > 0 && keys % 2 == 0 && keys / 2 % s.G == 0,
          "tensor 'conv1d.weight' must have HP + 2GN channels, for the call's groups G");
  s.P = inner / s.H, s.N = keys / 2 / s.G;
  l.selection.A = in.required("A_log", {{s.H, 0}});
  l.selection.dt_bias = in.optional("dt_bias", {{s.H, 0}});
  s.D = bind_skip(in, s);
  l.gated_norm = in.required("norm.weight", {{inner, 0}});
  l.in_proj = bind_linear(in, "in_proj", inner + l.conv.channels + s.H, l.d);
}

}  // namespace

AnyScan bind_any_scan(const mc_call& call, DLDeviceType device) {
  return bind_any_scan(call, {call.inputs, call.input_count, device},
                       {call.outputs, call.output_count, device});
}

AnyLayer bind_any_layer(const mc_call& call, DLDeviceType device) {
  const Generation generation = generation_of(call);
  if (generation == Generation::mamba3) return {bind_layer(call, device), {}, {}, {}};
  const Arguments in(call.inputs, call.input_count, device);
  const Arguments out(call.outputs, call.output_count, device);
  AnyLayer layer;
  Scan& s = layer.scan;
  Convolution& conv = layer.conv;
  layer.selection.generation = generation;
  layer.selection.A_is_log = true;
  bind_layer_ends(in, out, layer);

  const auto filter = in.shape("conv1d.weight", 3);
  conv.channels = filter[0], conv.K = filter[2];
  require(conv.channels > 0 && conv.K > 0, "tensor 'conv1d.weight' is empty");
  conv.weight = in.required("conv1d.weight", {{conv.channels, 0}, {1, 2}, {conv.K, 1}});
  conv.bias = in.optional("conv1d.bias", {{conv.channels, 0}});

  generation == Generation::mamba1 ? bind_mamba1_layer(in, layer)
                                   : bind_mamba2_layer(call, in, layer);
  layer.out_proj = bind_linear(in, "out_proj", layer.d, s.H * s.P);
  bind_states(call, in, out, s);
  const Axes history = {{s.n, 0}, {conv.channels, 2}, {conv.K - 1, 1}};
  conv.initial = in.optional("initial_conv", history);
  conv.final = out.optional("final_conv", history);
  return layer;
}

bool is_backward(const mc_call& call) {
  return mc_find(call.inputs, call.input_count, "grad_out") != nullptr;
}

Backward bind_backward(const mc_call& call, DLDeviceType device) {
  if (call.op != MC_SCAN || generation_of(call) == Generation::mamba1) {
    throw Refusal(MC_UNSUPPORTED, "only the scans of Mamba-2 and Mamba-3 have a backward kernel");
  }
  require(is_backward(call), "tensor 'grad_out' is missing");
  const Arguments in(call.inputs, call.input_count, device);
  const Arguments out(call.outputs, call.output_count, device);
  const Arguments none(nullptr, 0, device);
  std::vector<const DLTensor*> bound;
  const Arguments wanted = in.differentiated(out, bound);
  Backward backward = {bind_any_scan(call, in, none.differentiated(none, bound)),
                       bind_any_scan(call, wanted, none.differentiated(in, bound))};
  const Scan& s = backward.scan;
  // Without a gate it is unused, and its gradient is zero.
  backward.gradient.mimo_z = wanted.optional("MIMO_Z", {{s.H, 0}, {s.R, 1}, {s.P, 2}});

  constexpr std::size_t kPrefix = std::string_view("grad_").size();
  for (const mc_tensor& output : std::span(call.outputs, call.output_count)) {
    if (std::ranges::count(bound, &output.view) == 0 || !in.has(output.name + kPrefix)) {
      throw Refusal(MC_INVALID, std::string("tensor '") + output.name +
                                    "' is not the gradient of one of the scan's inputs");
    }
  }
  return backward;
}

}  // namespace mambacheck::impl
