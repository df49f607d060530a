// Holds each element of a tensor to its own limit, and says whether those limits test anything.
#pragma once

#include <functional>

#include "reports/record.hpp"

namespace mambacheck {

struct Sample {
  double got, expected;
  double error, limit;
  double signal;  // the size of what is being tested: a larger limit swamps it
};

// The indices are those of the spec's tensor, from its start. A failure comes with its map.
Finding compare(const TensorSpec& spec, const std::string& check, Index count,
                const std::function<Sample(Index)>& sample);

// Nothing if the tensor has no tokens.
std::optional<ErrorMap> map_errors(const TensorSpec& spec, Index count,
                                   const std::function<Sample(Index)>& sample);

}  // namespace mambacheck
