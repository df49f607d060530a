#include "core/profiles/mixer.hpp"

#include <algorithm>

#include "core/case.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

constexpr Index kUsualWidth = 4;

// The authors' cache holds K inputs. The oldest is never read again.
void drop_oldest_input(Tensors& t, const char* name, Index width) {
  const auto found = t.find(name);
  if (found == t.end() || !is_float(found->second.type())) return;
  const Shape& shape = found->second.shape();
  if (shape.size() == 3 && shape[2] == width) found->second = found->second.slice(2, 1, width);
}

}  // namespace

MixerWidths measure_mixer(Tensors& t, Sizes& s) {
  const Shape& input = shape_of(t, "input", 3, "[b, T, d]");
  s.b = input[0], s.T = input[1], s.d = input[2];
  if (const auto found = t.find("conv1d.weight"); found != t.end()) {
    const Shape shape = found->second.shape();
    if (shape.size() == 2) found->second = found->second.reshaped({shape[0], 1, shape[1]});
  }
  const Shape& taps = shape_of(t, "conv1d.weight", 3, "[channels, 1, K]");
  if (element_count(taps) == 0)
    throw InputError("tensor 'conv1d.weight' is empty; expected [channels, 1, K]");
  s.K = taps[2];
  drop_oldest_input(t, "initial_conv", s.K);
  drop_oldest_input(t, "final_conv", s.K);
  s.gate = true;
  s.unbiased = !t.contains("conv1d.bias");
  s.linear_bias = t.contains("in_proj.bias") || t.contains("out_proj.bias");
  return {shape_of(t, "out_proj.weight", 2, "[d, inner width]")[1], taps[0]};
}

void complete_states(Tensors& t, Sizes& s, const Profile& profile) {
  Sizes resumed = s;
  resumed.resumed = true;
  if (t.contains("cu_seqlens")) resumed.members = t.at("cu_seqlens").size() - 1;
  validate(profile, MC_LAYER, resumed);
  Layout states = profile.layout(MC_LAYER, resumed);
  std::erase_if(states, [](const TensorSpec& spec) { return spec.role != Role::initial_state; });
  s.resumed =
      std::ranges::any_of(states, [&](const TensorSpec& spec) { return t.contains(spec.name); });
  if (!s.resumed) return;
  for (const TensorSpec& spec : states) add_zeros_if_absent(t, spec.name, spec.shape());
}

Layout mixer_layout(const Sizes& s, Axis inner, const std::vector<Block>& projected,
                    const std::vector<Block>& convolved) {
  const auto length = [](const std::vector<Block>& blocks) {
    return blocks.back().first + blocks.back().count;
  };
  const Axis b{"b", s.b}, T{"T", s.T}, d{"d", s.d}, n{"n", s.sequences()}, kept{"K-1", s.K - 1},
      rows{"rows", length(projected)}, channels{"channels", length(convolved)};
  Layout all = {{"input", Role::input, layer_input, {b, T, d}},
                {"in_proj.weight", Role::input, weight, {rows, d}, projected},
                {"conv1d.weight", Role::input, conv_weight, {channels, {"1", 1}, {"K", s.K}}},
                {"out_proj.weight", Role::input, weight, {d, inner}},
                {"out", Role::output, output, {b, T, d}},
                {"final_conv", Role::final_state, state_conv, {n, channels, kept}}};
  if (!s.unbiased) all.push_back({"conv1d.bias", Role::input, bias, {channels}, convolved});
  if (s.linear_bias) {
    all.push_back({"in_proj.bias", Role::input, bias, {rows}, projected});
    all.push_back({"out_proj.bias", Role::input, bias, {d}});
  }
  if (s.resumed)
    all.push_back({"initial_conv", Role::initial_state, state_conv, {n, channels, kept}});
  return all;
}

Sizes fit_mixer(Traits traits, Op op, Sizes s) {
  s = restricted_to(traits, op, s);
  s.R = 1, s.mimo = false;
  if (op == MC_SCAN) return s;
  s.gate = true;
  if (s.d == 0) s.d = std::max<Index>(element_count({s.H, s.P}) / 2, 1);
  if (s.K == 0) s.K = kUsualWidth;
  return s;
}

}  // namespace mambacheck
