#include "core/profiles/mamba1.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/profiles/mixer.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

constexpr Traits kTraits = kConvolution | kFixedRates | kDiagonalDecay;

// One group needs no axis.
void drop_group_axis(Tensors& t, const char* name) {
  const auto found = t.find(name);
  if (found == t.end()) return;
  const Shape shape = found->second.shape();
  if (shape.size() == 4 && shape[1] == 1)
    found->second = found->second.reshaped({shape[0], shape[2], shape[3]});
}

Sizes measure_scan(Tensors& t) {
  Sizes s;
  const Shape& u = shape_of(t, "u", 3, "[b, E, T]");
  s.b = u[0], s.H = u[1], s.T = u[2];
  s.N = shape_of(t, "A", 2, "[E, N]")[1];
  drop_group_axis(t, "B");
  drop_group_axis(t, "C");
  const bool grouped = t.contains("B") && t.at("B").shape().size() == 4;
  const Shape& keys = shape_of(t, "B", grouped ? 4 : 3, "[b, N, T] or [b, G, N, T]");
  s.G = grouped ? keys[1] : 1;
  if (s.G == 0 || s.H % s.G != 0) {
    throw InputError("tensor 'B' has {} groups; expected a divisor of the {} channels of 'u'", s.G,
                     s.H);
  }
  s.gate = t.contains("z");
  s.unbiased = !t.contains("delta_bias");
  s.resumed = t.contains("initial_state");
  return s;
}

Sizes measure_layer(Tensors& t) {
  Sizes s;
  measure_mixer(t, s);
  const Shape& rates = shape_of(t, "A_log", 2, "[E, N]");
  s.H = rates[0], s.N = rates[1];
  s.step_rank = shape_of(t, "dt_proj.weight", 2, "[E, dt_rank]")[1];
  complete_states(t, s, mamba1_profile());
  return s;
}

Sizes measure(Op op, Tensors& t, Index /*groups*/) {
  Sizes s = op == MC_SCAN ? measure_scan(t) : measure_layer(t);
  s.skip = t.contains("D");
  return s;
}

Layout layout(Op op, const Sizes& s) {
  const Axis b{"b", s.b}, T{"T", s.T}, E{"E", s.H}, G{"G", s.G}, N{"N", s.N}, n{"n", s.sequences()};
  Layout all;
  const auto input = [&](const char* name, Quantity quantity, std::vector<Axis> axes) {
    all.push_back({name, Role::input, quantity, std::move(axes)});
  };

  if (op == MC_SCAN) {
    const auto keys = s.G > 1 ? std::vector{b, G, N, T} : std::vector{b, N, T};
    input("u", value, {b, E, T});
    input("delta", step_logit, {b, E, T});
    input("A", rate, {E, N});
    input("B", key, keys);
    input("C", query, keys);
    if (s.gate) input("z", gate, {b, E, T});
    if (!s.unbiased) input("delta_bias", step_bias, {E});
    all.push_back({"out", Role::output, output, {b, E, T}});
  } else {
    const Block x{value, 0, s.H}, z{gate, 0, s.H};
    all = mixer_layout(s, E, consecutive({x, z}), {x});
    all.push_back({"x_proj.weight",
                   Role::input,
                   weight,
                   {{"dt_rank+2N", s.step_rank + 2 * s.N}, E},
                   consecutive({{step, 0, s.step_rank}, {key, 0, s.N}, {query, 0, s.N}})});
    input("dt_proj.weight", weight, {E, {"dt_rank", s.step_rank}});
    input("dt_proj.bias", step_bias, {E});
    input("A_log", log_rate, {E, N});
  }
  if (s.skip) input("D", skip, {E});
  if (s.resumed) all.push_back({"initial_state", Role::initial_state, state, {n, E, N}});
  all.push_back({"last_state", Role::final_state, state, {n, E, N}});
  return all;
}

Sizes fit(Op op, Sizes s) {
  s = fit_mixer(kTraits, op, s);
  s.H = element_count({s.H, s.P}), s.P = 1;
  s.output_norm = s.channel_skip = false;
  if (op == MC_SCAN) return s;
  s.G = 1;
  if (s.step_rank == 0) s.step_rank = (std::max<Index>(s.d, 1) - 1) / 16 + 1;
  return s;
}

}  // namespace

// The layer has no norm, so eps is not used.
Profile mamba1_profile() {
  return {"mamba1", kTraits, measure, layout, fit, [](Precision) { return 1e-5; }};
}

}  // namespace mambacheck
