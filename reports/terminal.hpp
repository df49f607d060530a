// Records as plain text.
#pragma once

#include <functional>
#include <span>

#include "reports/tables.hpp"

namespace mambacheck {

// A line with the verdict and the title, then a row for each tensor, and what explains a failure.
// `known` is the user's reason, if they expect it to fail.
std::string render_outcome(const std::string& title, const Outcome& outcome,
                           const std::string& known = {});
// Why it did not pass, in one line.
std::string summary_of(const Outcome& outcome);

// A table of properties by path and precision, then the skips, and the failures with their case
// ids. Known failures are only counted.
std::string render_check(const std::string& implementation, std::span<const CaseRecord> records,
                         const std::function<bool(const std::string& id)>& is_known = {});

// The like of that, from a stored report.
std::string render_summary(const Report& report);

std::string ratio_text(double ratio);

// The table of mutants, the totals, and the survivors.
std::string render_kills(const Report& report);

// Columns that are as wide as their widest cell.
std::string render_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent);
// Without its title.
std::string render_table(const Table& table, std::string_view indent);

}  // namespace mambacheck
