#include "properties/relation.hpp"

#include <algorithm>
#include <limits>

#include "backends/execute.hpp"
#include "properties/comparison.hpp"

namespace mambacheck {

Measured Measured::slice(std::string_view axis, Index begin, Index end) const {
  const auto which = spec.axis(axis);
  if (!which) return *this;
  Measured part{spec, out.slice(*which, begin, end), allowed.slice(*which, begin, end)};
  part.spec.axes[*which].size = end - begin;
  return part;
}

Measured measure(Backend& backend, const Case& problem, Path path, Oracle& oracle) {
  const Execution run = execute(backend, problem, path);
  const reference::ExpectedTensor& expected = oracle.expect(problem, run.contract).out();
  const Tensor& out = run.results.at("out");
  const reference::Limits limits(expected, run.contract, out.type());
  std::vector<double> values = out.values(), allowed(values.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    allowed[i] = limits.allowed(i);
    if (limits.magnitude(i) + allowed[i] < largest_finite(out.type())) continue;
    values[i] = 0, allowed[i] = std::numeric_limits<double>::infinity();  // it may overflow
  }
  return {expected.spec, {DType::f64, out.shape(), values}, {DType::f64, out.shape(), allowed}};
}

Finding compare_with_sum(const Measured& whole, const std::vector<Measured>& parts, double factor) {
  return compare(whole.spec, "difference", whole.out.size(), [&](Index i) {
    const double got = whole.out.at(i);
    reference::DoubleDouble sum = 0;
    double limit = whole.allowed.at(i);
    for (const Measured& part : parts) {
      sum += factor * part.out.at(i);
      limit += std::abs(factor) * part.allowed.at(i);
    }
    return Sample{got, sum.hi, (got - sum).hi, limit, std::abs(got)};
  });
}

Case with_inputs(Case problem, const std::vector<Quantity>& quantities,
                 const std::function<double(const TensorSpec&, Index, double)>& change) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || std::ranges::count(quantities, spec.quantity) == 0) continue;
    Tensor& tensor = problem.inputs.at(spec.name);
    tensor = transformed(tensor, [&](Index i, double old) { return change(spec, i, old); });
  }
  return problem;
}

}  // namespace mambacheck
