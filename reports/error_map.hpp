// Where the errors of a tensor lie, coarsely enough to store and to draw.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mambacheck {

struct ErrorMap {
  static constexpr std::int64_t kMostRows = 16, kMostColumns = 160;

  std::int64_t heads = 0, tokens = 0;  // a layer's output counts as one head
  std::int64_t heads_per_row = 1, tokens_per_column = 1;
  // The worst error over its limit, in any sequence of the batch. All rows are equally long.
  std::vector<std::vector<double>> ratios = {};
  std::string tensor = "out";
};

}  // namespace mambacheck
