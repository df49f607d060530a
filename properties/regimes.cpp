#include "properties/regimes.hpp"

#include <vector>

#include "core/choose.hpp"

namespace mambacheck {
namespace {

using Decay = Regime::Decay;
using Keys = Regime::Keys;
using Mix = Regime::Mix;
using Turns = Regime::Turns;
using Values = Regime::Values;

constexpr Decades kMiddleSteps = {-1, 0}, kSlow = {-3.5, -2};

Regime probe(Regime regime) {
  regime.values = Values::impulse;
  regime.keys = Keys::one_pair;
  return regime;
}

Regime taps(std::string_view name, Mix mix) {
  return probe({.name = name,
                .step = kMiddleSteps,
                .decay = Decay::each_token,
                .decay_range = {-2.5, -0.7},
                .mix = mix,
                .needs = kTwoTaps});
}

}  // namespace

std::span<const Regime> regimes() {
  static const std::vector<Regime> all = {
      {.name = "typical", .for_layers = true},
      // Fast decay hides a lost state.
      {.name = "slow_decay",
       .step = {-2, -0.3},
       .decay_range = {-2.5, -1.3},
       .angle = {-1.5, -0.2},
       .for_layers = true,
       .decay_offset = -60},
      {.name = "fast_decay",
       .step = kMiddleSteps,
       .decay = Decay::each_token,
       .decay_range = {0, 1.3}},
      {.name = "large_step",
       .step = {0, 2},
       .decay_range = {-3, -1.3},
       .angle = {-3.5, -1.5},
       .value_scale = 1.0 / 32,
       .for_layers = true,
       .decay_offset = -200},
      {.name = "tiny_step",
       .step = {-6, -3},
       .decay_range = {0, 3},
       .value_scale = 256,
       .for_layers = true},
      {.name = "loud", .step = {-3, -2}, .angle = {1.5, 1.8}, .value_scale = 1024, .key_scale = 16},
      {.name = "quiet", .value_scale = 0x1p-16},
      {.name = "huge_step",
       .step = {1.98, 2.1},
       .decay_range = {-0.8, -0.5},
       .angle = {-3.5, -2.5},
       .value_scale = 1.0 / 64,
       .for_layers = true,
       .decay_offset = -4},
      {.name = "pauses", .step = kMiddleSteps, .pauses = true, .needs = kTwoTaps},
      {.name = "saturated", .angle = {-0.5, 1.5}, .logit_scale = 40, .for_layers = true},
      {.name = "spike", .step = kMiddleSteps, .decay_range = {-2, -1}, .spike = -1e6},
      {.name = "huge_spike", .step = kMiddleSteps, .decay_range = {-1, 1}, .spike = -1e10},
      {.name = "constant",
       .step = kMiddleSteps,
       .decay_range = {-2, -1},
       .constant = true,
       .for_layers = true,
       .decay_offset = -20},
      {.name = "positive",
       .decay_range = {-2, -1},
       .turns = Turns::none,
       .values = Values::positive,
       .keys = Keys::positive},
      {.name = "counter",
       .step = {-1.3, -1},
       .decay = Decay::none,
       .turns = Turns::none,
       .values = Values::positive,
       .keys = Keys::one_pair},
      {.name = "drift",
       .step = kMiddleSteps,
       .decay = Decay::none,
       .angle = {-1.5, -0.5},
       .turns = Turns::one_way,
       .needs = kRotation},

      // Over 100,000 tokens a pair turns by some hundred radians, which a fast tanh still allows to
      // judge.
      {.name = "steady",
       .step = {0, 0},
       .decay = Decay::none,
       .angle = {-3.2, -2.9},
       .turns = Turns::one_way,
       .keys = Keys::positive,
       .constant = true,
       .needs = kRotation},

      {.name = "impulse",
       .step = kMiddleSteps,
       .decay = Decay::each_token,
       .decay_range = kSlow,
       .values = Values::impulse},
      taps("taps", Mix::random),
      taps("taps_01", Mix::zero_or_one),
      taps("lam_one", Mix::one),
      taps("lam_zero", Mix::zero),
      probe({.name = "phase",
             .step = {-0.3, 0},
             .decay_range = {-4, -4},
             .angle = {-0.6, -0.3},
             .turns = Turns::one_way,
             .needs = kRotation}),
      probe({.name = "slow_phase",
             .step = {-0.3, 0},
             .decay_range = {-4, -4},
             .angle = {-3.6, -3.3},
             .turns = Turns::one_way,
             .needs = kRotation}),
      probe({.name = "decay",
             .step = kMiddleSteps,
             .decay = Decay::each_token,
             .decay_range = {-2, -0.7},
             .turns = Turns::none}),
      probe({.name = "strong_decay",
             .step = kMiddleSteps,
             .decay = Decay::each_token,
             .decay_range = {0.9, 1.3},
             .turns = Turns::none}),
      probe({.name = "deep_decay",
             .step = {-0.1, 0},
             .decay = Decay::each_token,
             .decay_range = {1.6, 1.85},
             .turns = Turns::none}),
      // A chunk's decay is then less than one rounding of a 16-bit state.
      probe({.name = "faint_decay",
             .step = {-0.1, 0},
             .decay = Decay::each_token,
             .decay_range = {-4.6, -4.55},
             .turns = Turns::none}),
      probe({.name = "step_range",
             .step = {-6, 2},
             .decay = Decay::each_token,
             .decay_range = kSlow,
             .angle = {-4, -2}}),

      {.name = "turning",
       .step = {-0.3, 0},
       .decay_range = {-1.6, -1.3},
       .angle = {-1, 0},
       .for_layers = true,
       .for_scans = false,
       .decay_offset = -25,
       .needs = kRotation},
      // Where the norms' eps matters, and where A meets its floor.
      {.name = "tiny_input", .for_layers = true, .for_scans = false, .input_scale = 0x1p-11},
      {.name = "tiny_keys", .for_layers = true, .for_scans = false, .key_scale = 0x1p-9},
      {.name = "decay_floor",
       .step = {0, 0.7},
       .decay_range = {-4.5, -3.5},
       .angle = {-3, -2},
       .value_scale = 1.0 / 8,
       .for_layers = true,
       .for_scans = false,
       .decay_offset = -5e4},

      probe({.name = "step_edges",
             .decay_range = {-4, -3},
             .value_scale = 1.0 / 32,
             .for_layers = true,
             .step_edges = true,
             .needs = kFixedRates}),
      // exp(A_log) does not fit f16.
      {.name = "huge_rate",
       .step = {-5, -4.7},
       .decay_range = {4.82, 4.9},
       .value_scale = 2,
       .for_layers = true,
       .for_scans = false,
       .needs = kFixedRates},
      {.name = "initial",
       .step = {-3, -1},
       .for_layers = true,
       .for_scans = false,
       .initialised = true,
       .needs = kDiagonalDecay},
  };
  return all;
}

const Regime& parse_regime(std::string_view name) {
  return choose("regime", name, regimes(), &Regime::name);
}

}  // namespace mambacheck
