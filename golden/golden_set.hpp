// Which cases `golden write` makes: those of the reference property, at their own sizes or the
// user's.
#pragma once

#include "properties/plan.hpp"

namespace mambacheck {

struct WantedSize {
  char letter;  // as in a case id
  Index value;
};

struct GoldenSet {
  std::map<std::string, Recipe> by_file_name;
  std::vector<std::string> left_out;  // each a profile and op that cannot have the wanted sizes
};

GoldenSet golden_set(Selection selection, const std::vector<WantedSize>& wanted);

}  // namespace mambacheck
