#include "core/profiles/mamba3.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

constexpr std::array kInputStates = {"Input_Angle_State", "Input_SSM_State", "Input_K_State",
                                     "Input_V_State"};

Sizes measure_scan(const Tensors& t) {
  Sizes s;
  const Shape& v = shape_of(t, "V", 4, "[b, T, H, P]");
  s.b = v[0], s.T = v[1], s.H = v[2], s.P = v[3];
  s.mimo = t.contains("Q") && t.at("Q").shape().size() == 5;
  const Shape& q = shape_of(t, "Q", s.mimo ? 5 : 4, "[b, T, G, N], or [b, T, R, G, N] for MIMO");
  s.R = s.mimo ? q[2] : 1, s.G = q[q.size() - 2], s.N = q.back();
  if (s.G == 0 || s.H % s.G != 0) {
    throw InputError("tensor 'Q' has {} groups; expected a divisor of the {} heads of 'V'", s.G,
                     s.H);
  }
  const Shape& angles = shape_of(t, "Angles", 4, "[b, T, H, S]");
  s.S = angles[3];
  s.shared_angles = angles[2] == 1 && s.H > 1;
  if (s.S > s.N / 2) {
    throw InputError("tensor 'Angles' has S = {}; expected at most N/2 = {}", s.S, s.N / 2);
  }
  s.gate = t.contains("Z");
  return s;
}

Sizes measure_layer(const Tensors& t) {
  Sizes s;
  const Shape& input = shape_of(t, "input", 3, "[b, T, d]");
  s.b = input[0], s.T = input[1], s.d = input[2];
  const Shape& bias = shape_of(t, "B_bias", 3, "[H, R, N]");
  s.H = bias[0], s.R = bias[1], s.N = bias[2];
  if (element_count(bias) == 0) throw InputError("tensor 'B_bias' is empty; expected [H, R, N]");
  s.mimo = t.contains("mimo_x");
  if (!s.mimo && s.R != 1) {
    throw InputError("tensor 'mimo_x' is missing; expected [H, R, P], as 'B_bias' has R = {}", s.R);
  }
  const Index inner = shape_of(t, "out_proj.weight", 2, "[d, H*P]")[1];
  const Index rows = shape_of(t, "in_proj.weight", 2, "[rows, d]")[0];
  if (inner == 0 || inner % s.H != 0) {
    throw InputError("tensor 'out_proj.weight' has {} columns; expected H*P, with H = {}", inner,
                     s.H);
  }
  s.P = inner / s.H;
  const Index rest = inner > rows / 2 ? 0 : rows - 2 * inner - 3 * s.H;
  s.G = rest / (2 * s.R * s.N), s.S = rest % (2 * s.R * s.N);
  if (s.G < 1 || s.H % s.G != 0 || (s.S != s.N / 4 && s.S != s.N / 2)) {
    throw InputError(
        "tensor 'in_proj.weight' has {} rows; expected 2*H*P + 2*R*G*N + 3*H + S, with H = {}, "
        "P = {}, R = {}, N = {}, G a divisor of H, and S = {} or {}",
        rows, s.H, s.P, s.R, s.N, s.N / 4, s.N / 2);
  }
  s.gate = s.shared_angles = true;
  s.output_norm = t.contains("norm.weight");
  return s;
}

// The authors' layer caches a SISO key with a rank axis of length 1.
void drop_rank_axis(Tensors& t, const char* name) {
  const auto found = t.find(name);
  if (found == t.end()) return;
  const Shape shape = found->second.shape();
  if (shape.size() == 4 && shape[1] == 1) {
    found->second = found->second.reshaped({shape[0], shape[2], shape[3]});
  }
}

Sizes measure(Op op, Tensors& t, Index /*groups*/) {
  Sizes s = op == MC_SCAN ? measure_scan(t) : measure_layer(t);
  s.skip = t.contains("D");
  s.resumed = std::ranges::any_of(kInputStates, [&](const char* name) { return t.contains(name); });
  if (!s.mimo) {
    drop_rank_axis(t, "Input_K_State");
    drop_rank_axis(t, "Final_K_State");
  }
  return s;
}

Layout layout(Op op, const Sizes& s) {
  const Axis b{"b", s.b}, T{"T", s.T}, H{"H", s.H}, G{"G", s.G}, N{"N", s.N}, P{"P", s.P},
      R{"R", s.R}, S{"S", s.S}, d{"d", s.d}, n{"n", s.sequences()}, inner{"H*P", s.H * s.P};
  Layout all;
  const auto input = [&](const char* name, Quantity quantity, std::vector<Axis> axes) {
    all.push_back({name, Role::input, quantity, std::move(axes)});
  };
  // SISO has no rank axis.
  const auto ranked = [&](std::vector<Axis> axes) {
    if (!s.mimo) std::erase_if(axes, [](const Axis& axis) { return axis.label == "R"; });
    return axes;
  };

  if (op == MC_SCAN) {
    input("Q", query, ranked({b, T, R, G, N}));
    input("K", key, ranked({b, T, R, G, N}));
    input("V", value, {b, T, H, P});
    if (s.gate) input("Z", gate, {b, T, H, P});
    input("Q_bias", query_bias, ranked({H, R, N}));
    input("K_bias", key_bias, ranked({H, R, N}));
    input("ADT", log_decay, {b, H, T});
    input("DT", step, {b, H, T});
    input("Trap", mix_logit, {b, H, T});
    input("Angles", angle_logit, {b, T, s.shared_angles ? Axis{"H", 1} : H, S});
    if (s.mimo) input("MIMO_V", rank_factor, {H, R, P});
    if (s.mimo && s.gate) input("MIMO_Z", rank_factor, {H, R, P});
    if (s.mimo) input("MIMO_Out", rank_factor, {H, R, P});
    all.push_back({"out", Role::output, output, {b, T, H, P}});
  } else {
    input("input", layer_input, {b, T, d});
    const std::vector<Block> blocks = mamba3_projection(s);
    const Axis rows{"rows", blocks.back().first + blocks.back().count};
    all.push_back({"in_proj.weight", Role::input, weight, {rows, d}, blocks});
    input("dt_bias", step_bias, {H});
    input("B_norm.weight", norm_weight, {N});
    input("C_norm.weight", norm_weight, {N});
    input("B_bias", key_bias, {H, R, N});
    input("C_bias", query_bias, {H, R, N});
    if (s.mimo) {
      for (const char* name : {"mimo_x", "mimo_z", "mimo_o"}) input(name, rank_factor, {H, R, P});
    }
    if (s.output_norm) input("norm.weight", norm_weight, {inner});
    input("out_proj.weight", weight, {d, inner});
    all.push_back({"out", Role::output, output, {b, T, d}});
  }
  if (s.skip) input("D", skip, {H});

  const auto states = [&](const std::string& prefix, Role role) {
    all.push_back({prefix + "Angle_State", role, state_angle, {n, H, S}});
    all.push_back({prefix + "SSM_State", role, state, {n, H, P, N}});
    all.push_back({prefix + "K_State", role, state_key, ranked({n, R, H, N})});
    all.push_back({prefix + "V_State", role, state_value, {n, H, P}});
  };
  if (s.resumed) states("Input_", Role::initial_state);
  states("Final_", Role::final_state);
  return all;
}

Sizes fit(Op op, Sizes s) {
  s = restricted_to(kMamba3Traits, op, s);
  s.mimo = s.mimo || s.R > 1;
  s.S = std::min(s.S, s.N / 2);
  if (op == MC_SCAN) {
    s.shared_angles = s.shared_angles && s.H > 1;
  } else {
    if (s.d == 0) s.d = std::max<Index>(element_count({s.H, s.P}) / 2, 1);
    if (s.S != s.N / 2) s.S = s.N / 4;
    s.gate = s.shared_angles = true;
  }
  return s;
}

}  // namespace

std::vector<Block> mamba3_projection(const Sizes& s) {
  return consecutive({{gate, 0, s.H * s.P},
                      {value, 0, s.H * s.P},
                      {key, 0, s.R * s.G * s.N},
                      {query, 0, s.R * s.G * s.N},
                      {step, 0, s.H},
                      {decay_logit, 0, s.H},
                      {mix_logit, 0, s.H},
                      {angle_logit, 0, s.S}});
}

Profile mamba3_profile(std::string_view name, bool has_own_scan) {
  return {name, kMamba3Traits, measure, layout, fit, [](Precision) { return 1e-5; }, has_own_scan};
}

}  // namespace mambacheck
