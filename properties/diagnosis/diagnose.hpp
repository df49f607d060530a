// Explains a failure by the known variants of its profile. docs/diagnosis.md says how.
#pragma once

#include "properties/diagnosis/conventions.hpp"
#include "reference/budget/expectation.hpp"
#include "reports/diagnosis.hpp"

namespace mambacheck {

// Keeps what it has found, as a start for the next case: those of one port differ alike.
class Diagnoser {
 public:
  // For results that fail against the expectation. `extras` are tensors that came with them, and
  // that the profile has no use for.
  Diagnosis diagnose(const Case& problem, const reference::Expectation& expectation,
                     const Tensors& results, const Tensors& extras = {});

 private:
  std::map<std::pair<const Profile*, Op>, diagnosis::Choice> hints_;
};

}  // namespace mambacheck
