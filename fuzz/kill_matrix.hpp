// Which check catches which mutant.
#pragma once

#include "fuzz/mutants/mutant.hpp"
#include "properties/plan.hpp"
#include "reports/kills.hpp"

namespace mambacheck {

// Runs the selection's cases on each mutant, in each of its targets, until one fails. Those of the
// mutant's own property come first.
std::vector<KillRecord> kill_matrix(const std::vector<const Mutant*>& chosen, Selection selection);

// The mutants that a comparison with this golden case alone catches, element by element.
std::vector<std::string> faults_caught(const Case& problem,
                                       const reference::Expectation& expectation);

}  // namespace mambacheck
