// Fits cases to an implementation that takes only some sizes, such as one N and P, or whole chunks.
#pragma once

#include "properties/plan.hpp"

namespace mambacheck {

// Runs each case that was skipped again, at the nearest sizes that the backend takes, if there are
// any. Each record that it returns says so in a note.
std::vector<CaseRecord> run_adapted(std::span<const CaseRecord> records, Backend& backend,
                                    Oracle& oracle);

}  // namespace mambacheck
