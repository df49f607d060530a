#include "cli/report_files.hpp"
#include "cli/reporter.hpp"
#include "reports/merge.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {

Exit report_command(const Options& options, ProgressDisplay& display) {
  std::vector<StoredReport> stored;
  stored.reserve(options.report.stored.size());
  for (const std::string& file : options.report.stored) stored.push_back({file, read_report(file)});
  Reporter reporter(options.report, merge(std::move(stored), kNoBackward));
  reporter.apply_gate();
  display.print(render_summary(reporter.report()));
  return reporter.finish(display);
}

}  // namespace mambacheck
