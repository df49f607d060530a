// Compares results with an expectation. docs/verdict.md explains the checks.
#pragma once

#include <functional>

#include "reference/budget/expectation.hpp"
#include "reports/record.hpp"

namespace mambacheck {

// A finding for each result that is there and has elements, "out" first.
std::vector<Finding> judge(const reference::Expectation& expectation, const Tensors& results);

struct Sample {
  double got, expected;
  double error, limit;
  double signal;  // the size of what is being tested: a larger limit swamps it
};

// Holds each element to its own limit. The indices are those of the spec's tensor.
Finding compare(const TensorSpec& spec, const std::string& check, Index count,
                const std::function<Sample(Index)>& sample);

// Two correct runs are each within the budget, and so within twice that of each other.
std::vector<Finding> compare_runs(const reference::Expectation& expectation, const Tensors& results,
                                  const Tensors& others, const std::string& check);

}  // namespace mambacheck
