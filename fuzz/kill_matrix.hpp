// Which check catches which mutant.
#pragma once

#include "fuzz/mutants/mutant.hpp"
#include "properties/plan.hpp"
#include "reports/kills.hpp"

namespace mambacheck {

// Runs the selection's cases on each mutant, in each of its targets, until one fails. Those of the
// mutant's own property come first.
std::vector<KillRecord> kill_matrix(const std::vector<const Mutant*>& chosen, Selection selection);

// Whether a comparison with this golden case alone, element by element, catches the mutant.
bool file_catches(const Case& problem, const reference::Expectation& expectation,
                  const Mutant& mutant);
// The names of all that it catches.
std::vector<std::string> faults_caught(const Case& problem,
                                       const reference::Expectation& expectation);

}  // namespace mambacheck
