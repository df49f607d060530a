#include "reference/budget/read_out_bound.hpp"

#include <algorithm>

#include "reference/numbers/activations.hpp"

namespace mambacheck::reference {

double cast_error(const Case& problem, const Contract& contract,
                  std::initializer_list<Quantity> quantities) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || std::ranges::count(quantities, spec.quantity) == 0) continue;
    const Tensor& tensor = problem.inputs.at(spec.name);
    const auto changes = [narrow = contract.narrow, own = tensor.type()](double value) {
      return own == narrow ? std::isnan(value) : round_to(own, round_to(narrow, value)) != value;
    };
    if (std::ranges::any_of(tensor.values(), changes)) return unit_roundoff(contract.narrow);
  }
  return 0;
}

double ReadOut::bound(double y, double y_bound, double x, double skip, const double* z) const {
  const double u = contract.accumulator_roundoff(), underflow = contract.underflow;
  const double rounding = static_cast<double>(2 + ranks) * contract.operand_roundoff + 8 * u;
  double gate = 1, gate_error = 0;
  if (z != nullptr) {
    const double size = std::abs(*z), open = sigmoid(*z);
    gate = size * open;
    gate_error = (contract.angle_error / 2 + u) * size +
                 argument_rounding * gate * (1 + size * (1 - open)) + 2 * underflow;
  }
  const double value = std::abs(y + skip * x);
  const double value_error =
      y_bound + (rounding + value_cast) * std::abs(skip * x) + underflow * std::abs(skip);
  return value_error * (gate + gate_error) + value * (gate_error + rounding * gate) + underflow;
}

}  // namespace mambacheck::reference
