// The files that the flags of reports and gates name. Each function throws InputError.
#pragma once

#include "cli/commands.hpp"

namespace mambacheck {

Report read_report(const std::string& path);
std::vector<KnownFailure> read_known_failures(const std::string& path);

bool writes_reports(const ReportOptions& options);
// Before a run: each report has a file of its own, which is ours to replace.
void require_writable(const ReportOptions& options);
void write_reports(const ReportOptions& options, const Report& report);

}  // namespace mambacheck
