#pragma once

#include "core/case.hpp"

namespace mambacheck {

// A final state, and the input that it becomes in the next call.
struct CarriedState {
  TensorSpec final, initial;
};

inline std::vector<CarriedState> carried_states(Case problem) {
  problem.sizes.resumed = true;
  const Layout layout = problem.layout();
  std::vector<CarriedState> states;
  for (const TensorSpec& initial : layout) {
    if (initial.role != Role::initial_state) continue;
    for (const TensorSpec& final : layout) {
      if (final.role == Role::final_state && final.quantity == initial.quantity)
        states.push_back({final, initial});
    }
  }
  return states;
}

}  // namespace mambacheck
