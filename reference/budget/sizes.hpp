// Small things that several budgets need for the sizes of errors.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "reference/layers.hpp"

namespace mambacheck::reference {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline std::vector<double> roots(std::vector<double> values) {
  return mapped(std::move(values), [](double value) { return std::sqrt(value); });
}

}  // namespace mambacheck::reference
