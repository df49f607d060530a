#include "reference/budget/expectation.hpp"

#include <numbers>

#include "reference/budget/perturbation.hpp"
#include "reference/budget/scan_bounds.hpp"
#include "reference/budget/sizes.hpp"
#include "reference/budget/worst_case.hpp"
#include "reference/memory.hpp"

namespace mambacheck::reference {
namespace {

// A budget that overflowed allows anything.
double or_infinite(double limit) { return std::isnan(limit) ? kInfinity : limit; }

// Tensor cores truncate an f32 operand unless it was rounded to tf32 first, and Triton does not
// round it. The errors then spread as a rounding's do, but around a loss: half a unit in the last
// place, times the mean of 1 / mantissa. A path from a write to a read has two products.
double truncation_loss(const TensorSpec& spec, const Contract& contract) {
  constexpr double kHalfUnit = 0x1p-11, kOperandsOnAPath = 4;
  using enum Quantity;
  const bool from_products =
      spec.quantity == output || spec.quantity == state || spec.quantity == gradient;
  if (contract.precision != MC_TF32 || contract.operand_roundoff < kHalfUnit || !from_products)
    return 0;
  return kOperandsOnAPath * kHalfUnit / (2 * std::numbers::ln2);
}

}  // namespace

Expectation expect(const Case& problem, const Contract& contract, Truth truth, Budgets budgets) {
  Expectation expectation{contract, structure_of(problem, contract), {}};
  std::map<std::string, Spread, std::less<>> spreads;
  if (budgets == Budgets::all)
    spreads = perturbation_spreads(problem, contract, truth, expectation.structure.repetitive);
  Fields<double> bounds;
  if (problem.op == MC_SCAN && !problem.sizes.gradients) bounds = scan_bounds(problem, contract);

  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.is_result()) continue;
    Spread& spread = spreads[spec.name];
    expectation.tensors.push_back({spec, std::move(truth.at(spec.name)),
                                   std::move(bounds[spec.name]), std::move(spread.sigma),
                                   spread.gain});
  }
  return expectation;
}

Expectation expect(const Case& problem, const Contract& contract, Method method) {
  require_memory(perturbation_bytes(problem), "the error budget");
  return expect(problem, contract, compute_truth(problem, method), Budgets::all);
}

Limits::Limits(const ExpectedTensor& expected, const Contract& contract, DType stored)
    : expected_(expected),
      angle_(expected.spec.quantity == Quantity::state_angle),
      truncation_(truncation_loss(expected.spec, contract)) {
  // A result may have been rounded to its usual type, and widened since.
  const DType usual = expected.spec.type(contract);
  roundoff_ = std::max(unit_roundoff(stored), unit_roundoff(usual));
  underflow_ = std::max(contract.underflow, smallest_subnormal(stored) / 2);
}

double Limits::magnitude(Index i) const {
  return angle_ ? 2 * std::numbers::pi : std::abs(expected_.truth[i].hi);
}

double Limits::bound(Index i) const {
  if (expected_.bound.empty()) return kInfinity;
  return or_infinite(expected_.bound[i] * (1 + roundoff_) + roundoff_ * magnitude(i) + underflow_);
}

double Limits::sigma(Index i) const {
  if (expected_.sigma.empty()) return kInfinity;
  return or_infinite(modulus(expected_.sigma[i], roundoff_ * magnitude(i) / std::numbers::sqrt3) +
                     underflow_);
}

double Limits::allowed(Index i) const {
  const double loss = truncation_ > 0 ? or_infinite(truncation_ * magnitude(i)) : 0;
  return std::min(bound(i), kSigmas * sigma(i) + loss);
}

double Limits::beyond_truncation(Index i, double error) const {
  const double loss = -truncation_ * expected_.truth[i].hi;
  if (loss == 0 || !std::isfinite(loss)) return error;
  return error - std::clamp(error, std::min(loss, 0.0), std::max(loss, 0.0));
}

double Limits::error(Index i, double value) const {
  const DoubleDouble error = DoubleDouble(value) - expected_.truth[i];
  return (angle_ ? Math<DoubleDouble>::wrap(error) : error).hi;
}

}  // namespace mambacheck::reference
