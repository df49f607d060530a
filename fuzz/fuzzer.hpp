// Searches random cases for failures, and shrinks those that it finds.
#pragma once

#include <functional>

#include "properties/plan.hpp"

namespace mambacheck {

struct FuzzLimits {
  double seconds = 60;
  std::optional<Index> cases;  // if it is given, time does not count
  // Failures of these cases are expected. They are not shrunk, and do not end the search.
  std::function<bool(const std::string& id)> is_expected = [](const std::string&) { return false; };
};

struct FuzzFailure {
  std::string found;  // the id before shrinking
  CaseRecord smallest;
};

struct FuzzResult {
  Tally tally;
  std::optional<CaseRecord> closest;  // the pass that came nearest to its limit
  std::vector<FuzzFailure> failures;  // at most one for each property, profile and op
  std::vector<CaseRecord> expected;
  std::map<std::string, int> skips;  // by their reasons
};

// A result for each backend. All get the same cases, which follow from the selection's seed.
std::vector<FuzzResult> fuzz(std::span<Backend* const> backends, const Selection& selection,
                             const FuzzLimits& limits);

}  // namespace mambacheck
