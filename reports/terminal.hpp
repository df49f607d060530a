// Records as plain text.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace mambacheck {

// A line with the verdict and the title, then a row for each tensor, and what explains a failure.
std::string render_outcome(const std::string& title, const Outcome& outcome);

// A table of properties by path and precision, then the skips, and the failures with their case
// ids.
std::string render_check(const std::string& implementation, std::span<const CaseRecord> records);

// Such as "12 passed, 1 failed, 0 inconclusive, 2 skipped".
std::string render_tally(const Tally& tally);

// Columns that are as wide as their widest cell.
std::string render_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent);

}  // namespace mambacheck
