// Compares results with an expectation. docs/verdict.md explains the checks.
#pragma once

#include "properties/comparison.hpp"
#include "reference/budget/expectation.hpp"

namespace mambacheck {

// A finding for each result that is there and has elements, "out" first.
std::vector<Finding> judge(const reference::Expectation& expectation, const Tensors& results);

// Two correct runs are each within the budget, and so within twice that of each other.
std::vector<Finding> compare_runs(const reference::Expectation& expectation, const Tensors& results,
                                  const Tensors& others, const std::string& check);

}  // namespace mambacheck
