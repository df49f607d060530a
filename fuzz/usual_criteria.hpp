// The tolerances that kernels' tests usually have, tried on the same mutants and correct kernels.
#pragma once

#include "fuzz/mutants/mutant.hpp"
#include "properties/plan.hpp"
#include "reports/kills.hpp"

namespace mambacheck {

// They get what such tests have: the random cases of the regime "typical", outputs and states.
std::vector<CriterionRecord> try_usual_criteria(const std::vector<const Mutant*>& chosen,
                                                Selection selection);

}  // namespace mambacheck
