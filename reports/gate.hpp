// What decides a run beyond its own verdicts: known failures and a baseline.
#pragma once

#include "reports/report.hpp"

namespace mambacheck {

// As in the shell, but * also crosses slashes. An id matches itself, whatever it holds.
bool matches(const std::string& pattern, const std::string& id);

// Lines of "PATTERN  # reason". Throws InputError.
std::vector<KnownFailure> parse_known_failures(std::string_view text);
// The first that matches, or null.
const KnownFailure* find_known(const std::vector<KnownFailure>& known, const std::string& id);
// Marks and counts the failures that report.known_failures lists, and only those.
void apply_known_failures(Report& report);

// Throws InputError for a report that has not every case of its run.
void require_comparable(const Report& report);
void compare_with_baseline(Report& report, const Report& baseline);

}  // namespace mambacheck
