// A profile names one model's conventions. Here: its tensors. reference/ has its arithmetic.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/contract.hpp"
#include "core/tensor.hpp"

namespace mambacheck {

// Everything that decides which tensors a case has, and their shapes.
struct Sizes {
  Index b = 1, T = 1, H = 1, G = 1, N = 2, P = 1, R = 1, S = 0;
  Index d = 0;        // of a layer
  Index members = 0;  // of a packed row; 0 if it is not packed
  bool mimo = false;
  bool gate = false, skip = false, output_norm = false;
  bool resumed = false;        // has an input state
  bool shared_angles = false;  // one row of angles serves all heads
  Index K = 0;                 // the width of a layer's convolution
  Index step_rank = 0;         // of a layer's projection to step sizes
  bool channel_skip = false;   // D has a value for each channel of a head
  bool unbiased = false;       // a scan's step sizes, or a layer's convolution, have no bias
  bool linear_bias = false;    // in_proj and out_proj have one

  bool gradients = false;              // the case is a scan's backward pass
  bool state_gradients = false;        // which has gradients on the final states too
  bool summed_angle_gradient = false;  // over the heads that share them, as a file may have it

  [[nodiscard]] Index sequences() const { return members > 0 ? members : b; }
  bool operator==(const Sizes&) const = default;
};

enum class Role : std::uint8_t { input, initial_state, output, final_state };

// What a tensor means, whatever a profile calls it. Generators and properties work from this.
enum class Quantity : std::uint8_t {
  value,
  key,
  query,
  gate,
  step,
  log_decay,
  mix,
  mix_logit,
  angle,
  angle_logit,  // for each token
  key_bias,
  query_bias,
  skip,
  rank_factor,
  offsets,
  state,
  state_write,
  state_angle,
  state_key,
  state_value,
  layer_input,
  norm_weight,
  weight,
  bias,
  step_bias,
  log_rate,
  decay_logit,
  step_logit,  // for each token, before the bias and softplus
  rate,        // A, the same for every token
  conv_weight,
  state_conv,
  output,
  upstream,  // a gradient that is given, on a result of the forward pass
  gradient,  // a gradient that is asked for
};

struct Axis {
  std::string_view label;  // "b", "T" and "n" (sequences) are the axes along which cases are cut
  Index size;
};

// Consecutive rows of a projection, and what they become.
struct Block {
  Quantity quantity;
  Index first, count;
};

// Sets where each block starts, from the counts of those before it.
std::vector<Block> consecutive(std::vector<Block> blocks);

struct TensorSpec {
  std::string name;
  Role role;
  Quantity quantity;
  std::vector<Axis> axes;
  std::vector<Block> blocks = {};
  std::optional<Quantity> gradient_of = {};

  [[nodiscard]] bool is_result() const { return role == Role::output || role == Role::final_state; }
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] std::optional<std::size_t> axis(std::string_view label) const;
  // The position of an element along an axis; 0 if there is no such axis.
  [[nodiscard]] Index coordinate(Index flat, std::string_view label) const;
  // Such as "out[b=0, T=63, H=1, P=5]".
  [[nodiscard]] std::string place(Index flat) const;
  // The type that generated inputs, and the results asked of an implementation, have.
  [[nodiscard]] DType type(const Contract& contract) const;
};

using Layout = std::vector<TensorSpec>;

// What a model has. Properties, regimes and mutants ask for these, and not for a profile by name.
using Traits = unsigned;
inline constexpr Traits kRotation = 1U << 0;
inline constexpr Traits kTwoTaps = 1U << 1;
inline constexpr Traits kKeyNorm = 1U << 2;        // the layer normalises B and C
inline constexpr Traits kConvolution = 1U << 3;    // the layer has one, with a state of its own
inline constexpr Traits kFixedRates = 1U << 4;     // the scan takes A, and dt before its softplus
inline constexpr Traits kScalarDecay = 1U << 5;    // one decay for a head's whole state
inline constexpr Traits kDiagonalDecay = 1U << 6;  // one for each entry of the state
inline constexpr Traits kMamba3Traits = kRotation | kTwoTaps | kKeyNorm | kScalarDecay;

// The sizes without what only models with other traits have. For Profile::fit.
Sizes restricted_to(Traits traits, Op op, Sizes sizes);

struct Profile {
  std::string_view name;
  Traits traits;
  // Reads the sizes off the inputs, and brings accepted variants of a tensor to their usual form.
  // `groups` is G where the user has stated it, and otherwise 0.
  Sizes (*measure)(Op op, Tensors& inputs, Index groups);
  // The tensors of a case, results included.
  Layout (*layout)(Op op, const Sizes& sizes);
  // The nearest sizes that this profile has.
  Sizes (*fit)(Op op, Sizes wanted);
  double (*default_eps)(Precision precision);
  bool has_own_scan = true;  // false if another profile has the very same one

  [[nodiscard]] bool has(Traits wanted) const { return (traits & wanted) == wanted; }
};

std::span<const Profile> profiles();
const Profile& parse_profile(std::string_view text);
// Such as "mamba3, mamba2", for help texts.
std::string profile_names();

// The shape of a tensor that must be there, with so many axes. For Profile::measure.
const Shape& shape_of(const Tensors& tensors, std::string_view name, std::size_t rank,
                      std::string_view expected);

}  // namespace mambacheck
