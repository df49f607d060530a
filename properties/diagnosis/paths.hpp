#pragma once

#include "properties/property.hpp"

namespace mambacheck {

// For each profile, op and path that failed in a check, with SISO and MIMO apart, runs cases that
// suit a diagnosis, and gives what they show to one of the failed records.
void diagnose_paths(Backend& backend, std::span<CaseRecord> records, Oracle& oracle);

}  // namespace mambacheck
