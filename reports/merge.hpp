// Several stored reports as one.
#pragma once

#include "reports/report.hpp"

namespace mambacheck {

struct StoredReport {
  std::string file;
  Report report;
};

// The report of one run or of all its shards, with any runs of mutants and bench attached. A run
// lists only its first skip for the reason `said_once`. Throws InputError for a missing, repeated
// or foreign shard.
Report merge(std::vector<StoredReport> stored, std::string_view said_once);

}  // namespace mambacheck
