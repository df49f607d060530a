// Fits cases to an implementation that takes only some sizes, such as one N and P, or whole chunks.
#pragma once

#include "properties/plan.hpp"

namespace mambacheck {

// Asks, without making the case. An error counts as a yes, so that running it shows the error.
bool is_supported(Backend& backend, const Recipe& recipe);

// Runs each case that was skipped again, at the nearest sizes that the backend takes, if there are
// any. Each record that it returns says so in a note.
std::vector<CaseRecord> run_adapted(std::span<const CaseRecord> records, Backend& backend,
                                    Oracle& oracle);

}  // namespace mambacheck
