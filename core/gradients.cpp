#include "core/gradients.hpp"

#include <algorithm>

#include "core/limits.hpp"

namespace mambacheck {
namespace {

TensorSpec gradient_of(const TensorSpec& spec, Role role, Quantity quantity) {
  return {gradient_name(spec.name), role, quantity, spec.axes, {}, spec.quantity};
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Layout backward_layout(const Layout& forward, const Sizes& sizes) {
  Layout all, results;
  for (const TensorSpec& spec : forward) {
    if (spec.is_result()) {
      if (spec.role == Role::output || sizes.state_gradients)
        all.push_back(gradient_of(spec, Role::input, Quantity::upstream));
      continue;
    }
    all.push_back(spec);
    TensorSpec result = gradient_of(
        spec, spec.role == Role::input ? Role::output : Role::final_state, Quantity::gradient);
    // A kernel sees shared angles as a row for each head.
    if (spec.quantity == Quantity::angle_logit && !sizes.summed_angle_gradient)
      result.axes[*spec.axis("H")].size = sizes.H;
    // The first result decides whether a case is conclusive.
    results.insert(spec.quantity == Quantity::value ? results.begin() : results.end(), result);
  }
  all.insert(all.end(), results.begin(), results.end());
  return all;
}

void measure_gradients(const Layout& forward, Tensors& tensors, Sizes& sizes) {
  for (const TensorSpec& spec : forward) {
    const auto found = tensors.find(gradient_name(spec.name));
    if (found == tensors.end()) continue;
    sizes.gradients = true;
    sizes.state_gradients = sizes.state_gradients || spec.role == Role::final_state;
    Tensor& gradient = found->second;
    // A profile may accept a tensor with or without an axis of length 1.
    if (gradient.shape().size() != spec.axes.size() &&
        squeezed(gradient.shape()) == squeezed(spec.shape()))
      gradient = gradient.reshaped(spec.shape());
    if (spec.quantity == Quantity::angle_logit && sizes.shared_angles)
      sizes.summed_angle_gradient = gradient.shape() == spec.shape();
  }
  for (const TensorSpec& spec : forward) {
    if (spec.role == Role::final_state && sizes.state_gradients)
      add_zeros_if_absent(tensors, gradient_name(spec.name), spec.shape());
  }
}

std::vector<std::string> missing_gradients(const Case& problem, const Tensors& results) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.quantity == Quantity::gradient && !results.contains(spec.name))
      names.push_back(spec.name);
  }
  return names;
}

}  // namespace mambacheck
