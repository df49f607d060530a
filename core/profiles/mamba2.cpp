#include "core/profiles/mamba2.hpp"

#include "core/error.hpp"
#include "core/profiles/mixer.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

constexpr Traits kTraits = kConvolution | kFixedRates | kScalarDecay;

Sizes measure_scan(const Tensors& t) {
  Sizes s;
  const Shape& x = shape_of(t, "x", 4, "[b, T, H, P]");
  s.b = x[0], s.T = x[1], s.H = x[2], s.P = x[3];
  const Shape& keys = shape_of(t, "B", 4, "[b, T, G, N]");
  s.G = keys[2], s.N = keys[3];
  if (s.G == 0 || s.H % s.G != 0) {
    throw InputError("tensor 'B' has {} groups; expected a divisor of the {} heads of 'x'", s.G,
                     s.H);
  }
  s.gate = t.contains("z");
  s.unbiased = !t.contains("dt_bias");
  s.resumed = t.contains("initial_states");
  return s;
}

// The weights give only G * N. A state, if there is one, gives N.
Index groups_by_state(const Tensors& t, Index key_width) {
  for (const char* name : {"initial_states", "final_states"}) {
    const auto found = t.find(name);
    if (found == t.end() || found->second.shape().size() != 4) continue;
    const Index N = found->second.shape()[3];
    if (N > 0 && key_width % N == 0) return key_width / N;
  }
  return 1;
}

Sizes measure_layer(Tensors& t, Index groups) {
  Sizes s;
  const auto [inner, convolved] = measure_mixer(t, s);
  s.H = shape_of(t, "A_log", 1, "[H]")[0];
  if (s.H == 0 || inner == 0 || inner % s.H != 0) {
    throw InputError("tensor 'out_proj.weight' has {} columns; expected H*P, with H = {}", inner,
                     s.H);
  }
  s.P = inner / s.H;
  const Index key_width = (convolved - inner) / 2;
  if (key_width < 1 || inner + 2 * key_width != convolved) {
    throw InputError("tensor 'conv1d.weight' has {} channels; expected H*P + 2*G*N, with H*P = {}",
                     convolved, inner);
  }
  s.G = groups > 0 ? groups : groups_by_state(t, key_width);
  if (s.H % s.G != 0 || key_width % s.G != 0) {
    throw InputError("{} {} groups; expected a divisor of both H = {} and G*N = {}",
                     groups > 0 ? "the metadata states" : "the state's shape implies", s.G, s.H,
                     key_width);
  }
  s.N = key_width / s.G;
  s.output_norm = true;
  complete_states(t, s, mamba2_profile());
  return s;
}

Sizes measure(Op op, Tensors& t, Index groups) {
  Sizes s = op == MC_SCAN ? measure_scan(t) : measure_layer(t, groups);
  s.skip = t.contains("D");
  if (!s.skip) return s;
  // The authors' layer keeps a D for each channel flat.
  Tensor& skips = t.at("D");
  if (s.P > 1 && skips.shape() == Shape{element_count({s.H, s.P})})
    skips = skips.reshaped({s.H, s.P});
  s.channel_skip = skips.shape().size() == 2;
  return s;
}

Layout layout(Op op, const Sizes& s) {
  const Axis b{"b", s.b}, T{"T", s.T}, H{"H", s.H}, G{"G", s.G}, N{"N", s.N}, P{"P", s.P},
      n{"n", s.sequences()}, inner{"H*P", s.H * s.P};
  Layout all;
  const auto input = [&](const char* name, Quantity quantity, std::vector<Axis> axes) {
    all.push_back({name, Role::input, quantity, std::move(axes)});
  };

  if (op == MC_SCAN) {
    input("x", value, {b, T, H, P});
    input("dt", step_logit, {b, T, H});
    input("A", rate, {H});
    input("B", key, {b, T, G, N});
    input("C", query, {b, T, G, N});
    if (s.gate) input("z", gate, {b, T, H, P});
    all.push_back({"out", Role::output, output, {b, T, H, P}});
  } else {
    const Block z{gate, 0, inner.size}, x{value, 0, inner.size}, B{key, 0, s.G * s.N},
        C{query, 0, s.G * s.N}, dt{step, 0, s.H};
    all = mixer_layout(s, inner, consecutive({z, x, B, C, dt}), consecutive({x, B, C}));
    input("A_log", log_rate, {H});
    input("norm.weight", norm_weight, {inner});
  }
  if (op == MC_LAYER || !s.unbiased) input("dt_bias", step_bias, {H});
  if (s.skip) input("D", skip, s.channel_skip ? std::vector{H, P} : std::vector{H});
  if (s.resumed) all.push_back({"initial_states", Role::initial_state, state, {n, H, P, N}});
  all.push_back({"final_states", Role::final_state, state, {n, H, P, N}});
  return all;
}

Sizes fit(Op op, Sizes s) {
  s = fit_mixer(kTraits, op, s);
  s.output_norm = op == MC_LAYER;
  s.channel_skip = s.channel_skip && s.skip;
  return s;
}

}  // namespace

Profile mamba2_profile() {
  return {"mamba2", kTraits, measure, layout, fit, [](Precision) { return 1e-5; }};
}

}  // namespace mambacheck
