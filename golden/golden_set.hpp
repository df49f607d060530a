// Which cases `golden write` makes: those of the reference property, at their own sizes or the
// user's.
#pragma once

#include "properties/plan.hpp"

namespace mambacheck {

struct WantedSize {
  char letter;  // as in a case id
  Index value;
};

// What a port does not have. Cases lose it, and keep their other sizes and their regime.
struct Lacking {
  bool packing = false, states = false, mimo = false, output_norm = false;
};

struct SetRequest {
  std::vector<WantedSize> sizes;
  Lacking lacking;
  bool gradients = false;  // adds the cases of that property
  bool in_out = false;     // cases that fit that layout: one sequence of a mamba1 layer
};

struct GoldenSet {
  std::map<std::string, Recipe> by_name;
  std::vector<std::string> left_out;  // each a profile and op that cannot have the wanted sizes
};

GoldenSet golden_set(Selection selection, const SetRequest& request);
// Just these cases, each as `check` prints its id, with or without the property in front.
GoldenSet golden_set(const std::vector<std::string>& ids);

}  // namespace mambacheck
