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

struct Profile {
  std::string_view name;
  // Reads the sizes off the inputs, and brings accepted variants of a tensor to their usual form.
  Sizes (*measure)(Op op, Tensors& inputs);
  // The tensors of a case, results included.
  Layout (*layout)(Op op, const Sizes& sizes);
  // The nearest sizes that this profile has.
  Sizes (*fit)(Op op, Sizes wanted);
  double (*default_eps)(Precision precision);
  bool has_own_scan = true;  // false if another profile has the very same one
};

std::span<const Profile> profiles();
const Profile& parse_profile(std::string_view text);

// The shape of a tensor that must be there, with so many axes. For Profile::measure.
const Shape& shape_of(const Tensors& tensors, std::string_view name, std::size_t rank,
                      std::string_view expected);

}  // namespace mambacheck
