// Runs a whole case on a backend: in one call, or cut into prefills and steps with the state
// carried.
#pragma once

#include "backends/backend.hpp"

namespace mambacheck {

// So many tokens on one path: one call, or one call for each on the step path.
struct Piece {
  Path path;
  Index tokens;
};

// The last piece takes all the tokens that are left. Each member of a packed row is cut on its own.
using Schedule = std::vector<Piece>;

struct Execution {
  Tensors results;    // without the final state if the backend does not give one
  Contract contract;  // the loosest of all its calls
};

// Both throw Declined or BackendFailure.
Execution execute(Backend& backend, const Case& problem, const Schedule& schedule,
                  Placement placement = Placement::compact);
Execution execute(Backend& backend, const Case& problem, Path path,
                  Placement placement = Placement::compact);

// Such as "parallel 64, step 3, parallel the rest".
std::string to_string(const Schedule& schedule);

}  // namespace mambacheck
