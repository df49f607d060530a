// Compares the outputs of related cases with each other. Each is within its own budget of the
// truth, so a relation between them holds to within the sum of their budgets.
#pragma once

#include "properties/property.hpp"

namespace mambacheck {

// A run's "out", and the error allowed for each element.
struct Measured {
  TensorSpec spec;
  Tensor out, allowed;

  [[nodiscard]] Measured slice(std::string_view axis, Index begin, Index end) const;
};

Measured measure(Backend& backend, const Case& problem, Path path, Oracle& oracle);

// That `whole` is the sum of the parts, times a power of two.
Finding compare_with_sum(const Measured& whole, const std::vector<Measured>& parts,
                         double factor = 1);

// The case with change(spec, flat index, value) in each input of those quantities.
Case with_inputs(Case problem, const std::vector<Quantity>& quantities,
                 const std::function<double(const TensorSpec&, Index, double)>& change);

}  // namespace mambacheck
