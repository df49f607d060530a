#include "reference/numbers/multiprecision.hpp"
#include "reference/rungs/backward_rung.hpp"

namespace mambacheck::reference {

template struct Backward<Multiprecision>;

double digits_agreeing_with_differences(Case problem) {
  problem.sizes.summed_angle_gradient = true;
  using Real = Multiprecision;
  constexpr int kBits = 256;
  constexpr double kStep = 0x1p-80, kMostDigits = 77;
  Math<Real>::set_bits(kBits);
  const Fields<Real> gradients = Backward<Real>::evaluate(problem, FormName::complex);

  const Case forward = problem.forward();
  Fields<Real> inputs = to_fields<Real>(problem.inputs);
  Progress progress("differences", 0);
  const auto solve = [&](const auto& r) {
    return Rung<Real>::solve(r, FormName::complex, progress);
  };
  Exact<Real> exact(solve, solve);
  const auto loss_at = [&](Real& element, double step) {
    const Real kept = element;
    element += step;
    Real loss = 0;
    for (const auto& [name, values] : Rung<Real>::evaluate(forward, inputs, exact)) {
      const auto weights = inputs.find(gradient_name(name));
      if (weights != inputs.end())
        loss += inner_product(values.data(), weights->second.data(), std::ssize(values));
    }
    element = kept;
    return loss;
  };

  double digits = kMostDigits;
  for (auto& [name, values] : inputs) {
    const auto gradient = gradients.find(gradient_name(name));
    if (gradient == gradients.end()) continue;
    double largest = 0, difference = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Real slope = (loss_at(values[i], kStep) - loss_at(values[i], -kStep)) / (2 * kStep);
      const auto gap = static_cast<double>(Real(slope - gradient->second.at(i)));
      if (!std::isfinite(gap)) return 0;
      largest = std::max(largest, std::abs(static_cast<double>(slope)));
      difference = std::max(difference, std::abs(gap));
    }
    if (difference > 0) digits = std::min(digits, std::log10(largest / difference));
  }
  return digits;
}

}  // namespace mambacheck::reference
