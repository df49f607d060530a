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
    : expected_(expected), angle_(expected.spec.quantity == Quantity::state_angle) {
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

double Limits::error(Index i, double value) const {
  const DoubleDouble error = DoubleDouble(value) - expected_.truth[i];
  return (angle_ ? Math<DoubleDouble>::wrap(error) : error).hi;
}

}  // namespace mambacheck::reference
