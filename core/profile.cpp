#include "core/profile.hpp"

#include "core/choose.hpp"
#include "core/profiles/mamba3.hpp"
#include "core/profiles/mamba3_dense.hpp"

namespace mambacheck {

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

std::span<const Profile> profiles() {
  static const std::array all = {mamba3_dense_profile(), mamba3_profile("mamba3", true),
                                 mamba3_profile("mamba3-2.3.2", false)};
  return all;
}

const Profile& parse_profile(std::string_view text) {
  return choose("profile", text, profiles(), &Profile::name);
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
