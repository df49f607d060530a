// Where and how results leave their limits.
#pragma once

#include "reference/budget/expectation.hpp"
#include "reports/diagnosis.hpp"

namespace mambacheck::diagnosis {

// One result, beside what was expected of it.
struct Mismatch {
  const reference::ExpectedTensor& expected;
  const Contract& contract;
  const Tensor& got;

  // The earliest token of any sequence with an element over its limit.
  [[nodiscard]] std::optional<Index> first_token(const Case& problem) const;
  // The median of |error| / sigma. Below 1 for a correct kernel, but not far below.
  [[nodiscard]] double typical_error() const;
  // A factor on the truth that would bring every element within its limit, if there is one.
  [[nodiscard]] std::optional<double> gain() const;
  [[nodiscard]] Onset onset(const Case& problem) const;
};

}  // namespace mambacheck::diagnosis
