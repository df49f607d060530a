#include "cli/reporter.hpp"

#include <algorithm>
#include <cstring>

#include "cli/report_files.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "reports/gate.hpp"

namespace mambacheck {

Reporter::Reporter(ReportOptions options, Report report)
    : options_(std::move(options)), report_(std::move(report)) {
  if (!options_.known_failures.empty())
    report_.known_failures = read_known_failures(options_.known_failures);
  if (const std::string& file = options_.baseline; !file.empty()) {
    require_comparable(report_);
    const Report& baseline = baseline_.emplace(read_report(file));
    blaming(file, [&] {
      require_comparable(baseline);
      if (baseline.command != report_.command)
        throw InputError("this is a report of {:.20}, so it is no baseline for one of {}",
                         baseline.command, report_.command);
      if (baseline.tally()[Status::pass] == 0) throw InputError("nothing passed in this baseline");
    });
  }
  require_writable(options_);
  keeps_entries_ = baseline_ || !report_.known_failures.empty() || writes_reports(options_);
}

std::string Reporter::known_reason(const std::string& id) const {
  const KnownFailure* known = find_known(report_.known_failures, id);
  return known != nullptr ? known->reason : "";
}

bool Reporter::wants(const std::string& id) const {
  const auto fits = [&](const std::string& pattern) { return matches(pattern, id); };
  return (options_.match.empty() || std::ranges::any_of(options_.match, fits)) &&
         std::ranges::none_of(options_.exclude, fits);
}

void Reporter::add_case(const std::string& impl, const Backend& backend, const CaseRecord& record,
                        std::int64_t position) {
  add(record.id(), labels_of(impl, backend, record), record.outcome, position);
}

void Reporter::add(const std::string& id, const Labels& labels, const Outcome& outcome,
                   std::int64_t position) {
  if (keeps_entries_) {
    report_.entries.push_back(make_entry(id, labels, outcome));
    report_.entries.back().position = position;
  } else {
    ++report_.unrecorded[status_of(outcome.verdict())];
  }
}

void Reporter::apply_gate() {
  apply_known_failures(report_);
  if (baseline_) compare_with_baseline(report_, *baseline_);
  baseline_.reset();
}

Exit Reporter::finish(ProgressDisplay& display) {
  apply_gate();
  for (const Report& other : report_.attached)
    display.print(printable(fmt::format("{}: {}", other.command, headline(other))) + "\n");
  for (const std::string& line : gate_lines(report_)) display.print(printable(line) + "\n");
  if (report_.tally().total() > 0) display.print(tally_text(report_) + "\n");
  write_reports(options_, report_);
  if (!report_.unreadable.empty()) return Exit::bad_input;
  if (report_.status() == Status::fail) return Exit::failed;
  return report_.status() == Status::pass ? Exit::passed : Exit::nothing_judged;
}

Labels labels_of(const std::string& impl, const Backend& backend, const CaseRecord& record) {
  const Recipe& recipe = record.recipe;
  Labels labels = {{"impl", impl},
                   {"implementation", backend.describe()},
                   {"property", record.property},
                   {"profile", std::string(recipe.profile->name)},
                   {"op", std::string(name(recipe.op))},
                   {"path", std::string(name(recipe.path))},
                   {"precision", std::string(name(recipe.precision))},
                   {"sizes", to_string(recipe.sizes)},
                   {"regime", recipe.regime}};
  // A Python object behind a socket has no name to be run by.
  if (record.outcome.verdict() == Verdict::fail && !impl.starts_with("fd:")) {
    labels.emplace_back("replay", fmt::format("mambacheck check {} --case {}", shell_word(impl),
                                              shell_word(record.id())));
  }
  return labels;
}

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_./:@+-,=", c) != nullptr;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return text;
  std::string quoted;
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return fmt::format("'{}'", quoted);
}

}  // namespace mambacheck
