// Collects what a command finds, gates it as the flags say, and writes the reports.
#pragma once

#include "cli/commands.hpp"
#include "reports/json.hpp"

namespace mambacheck {

class Reporter {
 public:
  // Throws InputError at once for a file that cannot be read or written, or is not ours to replace.
  Reporter(ReportOptions options, Report report);

  // Why the user expects this case to fail. Empty if they do not.
  [[nodiscard]] std::string known_reason(const std::string& id) const;
  // Whether --match and --exclude let it through.
  [[nodiscard]] bool wants(const std::string& id) const;

  // `impl` is the IMPL that named the backend. Merged shards are sorted by `position`.
  void add_case(const std::string& impl, const Backend& backend, const CaseRecord& record,
                std::int64_t position = 0);
  void add(const std::string& id, const Labels& labels, const Outcome& outcome,
           std::int64_t position = 0);

  Report& report() { return report_; }
  void apply_gate();
  // Prints what the gate found and the tally, and writes the files.
  Exit finish(ProgressDisplay& display);

 private:
  ReportOptions options_;
  Report report_;
  std::optional<Report> baseline_;
  bool keeps_entries_ = false;
};

Labels labels_of(const std::string& impl, const Backend& backend, const CaseRecord& record);

// Quoted, if a POSIX shell needs that.
std::string shell_word(const std::string& text);

}  // namespace mambacheck
