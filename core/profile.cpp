#include "core/profile.hpp"

#include "core/choose.hpp"
#include "core/profiles/mamba1.hpp"
#include "core/profiles/mamba2.hpp"
#include "core/profiles/mamba3.hpp"
#include "core/profiles/mamba3_dense.hpp"

namespace mambacheck {

std::vector<Block> consecutive(std::vector<Block> blocks) {
  for (std::size_t i = 1; i < blocks.size(); ++i) {
    blocks[i].first = blocks[i - 1].first + blocks[i - 1].count;
  }
  return blocks;
}

Shape TensorSpec::shape() const {
  Shape shape;
  for (const Axis& each : axes) shape.push_back(each.size);
  return shape;
}

std::optional<std::size_t> TensorSpec::axis(std::string_view label) const {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].label == label) return i;
  }
  return std::nullopt;
}

Index TensorSpec::coordinate(Index flat, std::string_view label) const {
  for (std::size_t i = axes.size(); i-- > 0; flat /= axes[i].size) {
    if (axes[i].label == label) return flat % axes[i].size;
  }
  return 0;
}

std::string TensorSpec::place(Index flat) const {
  std::vector<std::string> parts;
  parts.reserve(axes.size());
  for (const Axis& each : axes) {
    parts.push_back(fmt::format("{}={}", each.label, coordinate(flat, each.label)));
  }
  return fmt::format("{}[{}]", name, join(parts));
}

DType TensorSpec::type(const Contract& contract) const {
  using enum Quantity;
  switch (gradient_of.value_or(quantity)) {
    case value:
    case key:
    case query:
    case gate:
    case mix:
    case mix_logit:
    case angle:
    case angle_logit:
    case state_value:
    case layer_input:
    case weight:
    case bias:
    case step_logit:
    case conv_weight:
    case state_conv:
    case output:
      return contract.narrow;
    case state_angle:
      return gradient_of ? contract.wide : contract.angle_type();
    case offsets:
      return DType::i32;
    default:
      return contract.wide;
  }
}

Sizes restricted_to(Traits traits, Op op, Sizes s) {
  if (op == MC_SCAN) s.d = 0, s.output_norm = false;
  if ((traits & kRotation) == 0) s.S = 0, s.shared_angles = false;
  if ((traits & kFixedRates) == 0) s.channel_skip = s.unbiased = false;
  if (op == MC_SCAN || (traits & kConvolution) == 0) s.K = 0, s.linear_bias = false;
  if (op == MC_SCAN || (traits & kDiagonalDecay) == 0) s.step_rank = 0;
  return s;
}

std::span<const Profile> profiles() {
  static const std::array all = {mamba3_dense_profile(), mamba3_profile("mamba3", true),
                                 mamba3_profile("mamba3-2.3.2", false), mamba2_profile(),
                                 mamba1_profile()};
  return all;
}

const Profile& parse_profile(std::string_view text) {
  return choose("profile", text, profiles(), &Profile::name);
}

std::string profile_names() {
  std::vector<std::string> names;
  for (const Profile& profile : profiles()) names.emplace_back(profile.name);
  return join(names);
}

const Shape& shape_of(const Tensors& tensors, std::string_view name, std::size_t rank,
                      std::string_view expected) {
  const auto found = tensors.find(name);
  if (found == tensors.end())
    throw InputError("tensor '{}' is missing; expected {}", name, expected);
  const Shape& shape = found->second.shape();
  if (shape.size() != rank) {
    throw InputError("tensor '{}' has shape {}; expected {}", name, to_string(shape), expected);
  }
  return shape;
}

}  // namespace mambacheck
