// Named kinds of input. The random ones sweep ranges; the probes keep the budget tight around one
// effect.
#pragma once

#include <span>
#include <string_view>

#include "core/profile.hpp"
#include "properties/random.hpp"

namespace mambacheck {

struct Regime {
  std::string_view name;

  Decades step = {-2.5, 0};  // dt
  enum class Decay : std::uint8_t { rate, each_token, none };
  Decay decay = Decay::rate;  // the range is of -A, or of -adt itself
  Decades decay_range = {-1, 0.3};
  double spike = 0;     // an adt for one token in 97
  bool pauses = false;  // dt is 0 at one token in five, as in padding

  Decades angle = {-1.5, 0.3};  // the size of the angle's logit, or of theta / pi
  enum class Turns : std::uint8_t { both_ways, one_way, none };
  Turns turns = Turns::both_ways;

  enum class Mix : std::uint8_t { random, zero_or_one, one, zero };
  Mix mix = Mix::random;

  // An impulse is one non-zero token in each channel.
  enum class Values : std::uint8_t { random, positive, impulse };
  Values values = Values::random;
  double value_scale = 1;
  enum class Keys : std::uint8_t { random, positive, one_pair };
  Keys keys = Keys::random;

  double logit_scale = 1;  // of the gate and of lam
  bool constant = false;   // every token is the same

  bool for_layers =
      false;  // the fields above that shape a layer are step, decay_range and logit_scale
  bool for_scans = true;
  double input_scale = 1, key_scale = 1;
  double decay_offset = 0;  // added to the projection a

  // The edges are the arguments at which forms of softplus, and limits on dt, change their ways.
  bool step_edges = false;
  bool initialised = false;  // A, D and dt's bias are those that training starts from
  Traits needs = 0;          // without these it is no different from another regime
};

std::span<const Regime> regimes();
const Regime& parse_regime(std::string_view name);

}  // namespace mambacheck
