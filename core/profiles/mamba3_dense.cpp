#include "core/profiles/mamba3_dense.hpp"

#include "core/error.hpp"
#include "core/limits.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

Sizes fit(Op op, Sizes s) {
  s = restricted_to(kMamba3Traits, op, s);
  s.G = s.H;
  s.S = s.N / 2;
  s.d = op == MC_LAYER ? element_count({s.H, s.P}) : 0;
  s.mimo = s.gate = s.skip = s.output_norm = s.shared_angles = false;
  return s;
}

Sizes measure(Op op, Tensors& t, Index /*groups*/) {
  Sizes s;
  if (op == MC_SCAN) {
    const Shape& x = shape_of(t, "x", 5, "[b, T, H, R, P]");
    s.b = x[0], s.T = x[1], s.H = x[2], s.R = x[3], s.P = x[4];
    s.N = shape_of(t, "B", 5, "[b, T, H, R, N]")[4];
  } else {
    const Shape& input = shape_of(t, "input", 3, "[b, T, d]");
    const Shape& bias = shape_of(t, "B_bias", 3, "[H, N, R]");
    s.b = input[0], s.T = input[1], s.H = bias[0], s.N = bias[1], s.R = bias[2];
    if (s.H == 0 || input[2] % s.H != 0) {
      throw InputError("tensor 'B_bias' has {} heads; expected a divisor of d = {}", s.H, input[2]);
    }
    s.P = input[2] / s.H;
  }
  // Either state may be left out, and is then 0. If the other is of a wrong size, it is the one to
  // blame.
  const Shape state_shape = {t.contains("cu_seqlens") ? t.at("cu_seqlens").size() - 1 : s.b, s.H,
                             s.N, s.P};
  for (const auto& [given, other] :
       {std::pair("initial_h", "initial_write"), std::pair("initial_write", "initial_h")}) {
    if (!t.contains(given)) continue;
    s.resumed = true;
    if (t.at(given).shape() != state_shape) {
      throw InputError("tensor '{}' has shape {}; expected [n, H, N, P] = {}", given,
                       to_string(t.at(given).shape()), to_string(state_shape));
    }
    add_zeros_if_absent(t, other, state_shape);
  }
  return fit(op, s);
}

Layout layout(Op op, const Sizes& s) {
  const Axis b{"b", s.b}, T{"T", s.T}, H{"H", s.H}, N{"N", s.N}, P{"P", s.P}, R{"R", s.R},
      S{"S", s.S}, d{"d", s.d}, n{"n", s.sequences()};
  Layout all;
  const auto input = [&](const char* name, Quantity quantity, std::vector<Axis> axes) {
    all.push_back({name, Role::input, quantity, std::move(axes)});
  };
  const auto projection = [&](const std::string& name, Quantity gives, Axis rows, Axis columns) {
    const std::vector<Block> blocks = {{gives, 0, rows.size}};
    all.push_back({name + ".weight", Role::input, weight, {rows, columns}, blocks});
    all.push_back({name + ".bias", Role::input, gives == step ? step_bias : bias, {rows}, blocks});
  };

  if (op == MC_SCAN) {
    input("x", value, {b, T, H, R, P});
    input("B", key, {b, T, H, R, N});
    input("C", query, {b, T, H, R, N});
    input("dt", step, {b, T, H});
    input("adt", log_decay, {b, T, H});
    input("lam", mix, {b, T, H});
    input("theta", angle, {b, T, H, S});
    all.push_back({"out", Role::output, output, {b, T, H, R, P}});
  } else {
    const Axis keys{"H*R*N", s.H * s.R * s.N}, values{"H*P*R", s.H * s.P * s.R};
    input("input", layer_input, {b, T, d});
    input("norm.weight", norm_weight, {d});
    input("A_log", log_rate, {H});
    input("B_norm.weight", norm_weight, {N});
    input("C_norm.weight", norm_weight, {N});
    input("B_bias", key_bias, {H, N, R});
    input("C_bias", query_bias, {H, N, R});
    projection("dt_proj", step, H, d);
    projection("lam_proj", mix_logit, H, d);
    projection("theta_proj", angle, {"H*N/2", s.H * s.S}, d);
    projection("B_proj", key, keys, d);
    projection("C_proj", query, keys, d);
    projection("x_proj", value, values, d);
    projection("in_proj", gate, values, d);
    projection("out_proj", output, d, values);
    all.push_back({"out", Role::output, output, {b, T, d}});
  }

  const auto states = [&](const std::string& prefix, Role role) {
    all.push_back({prefix + "h", role, state, {n, H, N, P}});
    all.push_back({prefix + "write", role, state_write, {n, H, N, P}});
  };
  if (s.resumed) states("initial_", Role::initial_state);
  states("final_", Role::final_state);
  return all;
}

}  // namespace

Profile mamba3_dense_profile() {
  return {"mamba3-dense", kMamba3Traits, measure, layout, fit, [](Precision precision) {
            return precision == MC_F64 ? 0x1p-52 : 0x1p-23;
          }};
}

}  // namespace mambacheck
