// The parts of a scan's bound that lie before and after its recurrence.
#pragma once

#include "core/case.hpp"

namespace mambacheck::reference {

// The error with which a kernel may cast inputs of these quantities: 0 if they fit as they are.
double cast_error(const Case& problem, const Contract& contract,
                  std::initializer_list<Quantity> quantities);

struct ReadOut {
  const Contract& contract;
  Index ranks;
  double value_cast, argument_rounding;  // the relative errors of x and of z

  // Of (y + skip x) silu(z). Without a gate, z is null.
  [[nodiscard]] double bound(double y, double y_bound, double x, double skip,
                             const double* z) const;
};

}  // namespace mambacheck::reference
