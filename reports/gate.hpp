// What decides a run beyond its own verdicts: known failures, a baseline, and the other shards.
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

struct StoredReport {
  std::string file;
  Report report;
};
// The report of the whole run. A run lists only its first skip for the reason `said_once`.
// Throws InputError for a missing, repeated or foreign shard.
Report merge(std::vector<StoredReport> shards, std::string_view said_once);

}  // namespace mambacheck
