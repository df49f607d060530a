#include "cli/reporter.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "properties/error_map.hpp"
#include "reports/gate.hpp"
#include "reports/markup.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestReport = 512 << 20, kLargestList = 1 << 20;

struct Format {
  const char* flag;
  std::string ReportOptions::*file;
  std::string_view mark;  // near the start of such a report
  std::string (*render)(const Report&);
};

constexpr std::array<Format, 4> kFormats = {
    {{"--json", &ReportOptions::json, "\"mambacheck-report\"", render_json},
     {"--junit", &ReportOptions::junit, kJunitStart, render_junit},
     {"--markdown", &ReportOptions::markdown, kMarkdownStart, render_markdown},
     {"--html", &ReportOptions::html, kHtmlStart, render_html}}};

// It may be a pipe, whose size is not known.
std::string read_text(const fs::path& path, std::size_t most) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::string part(1 << 16, '\0');
  while (file.read(part.data(), std::ssize(part)).gcount() > 0) {
    text.append(part, 0, file.gcount());
    if (text.size() > most) throw InputError("it is larger than {} MiB", most >> 20);
  }
  if (!file.eof()) throw InputError("cannot read: {}", std::strerror(errno));
  return text;
}

Report read_report(const std::string& path) {
  return blaming(path, [&] { return parse_report(read_text(path, kLargestReport)); });
}

void require_replaceable(const fs::path& path, const Format& format) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return;
  if (!fs::is_regular_file(path)) throw InputError("expected the name of a regular file");
  std::string start(80, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  const bool ours = format.mark.starts_with('<') ? start.starts_with(format.mark)
                                                 : start.find(format.mark) != std::string::npos;
  if (fs::file_size(path) > 0 && !ours)
    throw InputError("this file is no earlier report from {}, so it is not replaced", format.flag);
}

void require_writable(const ReportOptions& options) {
  std::set<fs::path> taken;
  const auto take = [&](const std::string& file) {
    if (file.empty()) return true;
    std::error_code nameless;  // as a pipe is
    const fs::path path = fs::weakly_canonical(fs::absolute(file), nameless);
    return nameless || taken.insert(path).second;
  };
  take(options.baseline);
  take(options.known_failures);
  for (const std::string& file : options.stored) take(file);
  for (const Format& format : kFormats) {
    const std::string& file = options.*format.file;
    if (file.empty()) continue;
    blaming(file, [&] {
      if (!take(file)) throw InputError("{} needs a file of its own", format.flag);
      require_replaceable(file, format);
      const AtomicFile trial(file);
    });
  }
}

void write_reports(const ReportOptions& options, const Report& report) {
  std::optional<Report> stored;  // so that `report` renders the same from the JSON later
  for (const Format& format : kFormats) {
    const std::string& path = options.*format.file;
    if (path.empty()) continue;
    const bool is_json = format.render == render_json;
    if (!stored && !is_json) stored = parse_report(render_json(report));
    const std::string text = format.render(stored ? *stored : report);
    blaming(path, [&] {
      require_replaceable(path, format);  // again, as the run may have taken hours
      AtomicFile file(path);
      file.write(std::as_bytes(std::span(text)));
      file.commit();
    });
  }
}

}  // namespace

Reporter::Reporter(ReportOptions options, Report report)
    : options_(std::move(options)), report_(std::move(report)) {
  if (const std::string& file = options_.known_failures; !file.empty()) {
    report_.known_failures =
        blaming(file, [&] { return parse_known_failures(read_text(file, kLargestList)); });
  }
  if (const std::string& file = options_.baseline; !file.empty()) {
    const Report& baseline = baseline_.emplace(read_report(file));
    blaming(file, [&] {
      require_comparable(baseline);
      if (baseline.tally()[Status::pass] == 0) throw InputError("nothing passed in this baseline");
    });
  }
  require_writable(options_);
  keeps_entries_ = baseline_ || !report_.known_failures.empty() ||
                   std::ranges::any_of(kFormats, [&](const Format& format) {
                     return !(options_.*format.file).empty();
                   });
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

std::optional<ErrorMap> Reporter::map_of(Backend& backend, const CaseRecord& record) {
  const Outcome& outcome = record.outcome;
  const Recipe& r = record.recipe;
  if ((options_.json.empty() && options_.html.empty()) || record.property != "reference" ||
      outcome.verdict() != Verdict::fail || !outcome.error.empty())
    return {};
  const bool first = mapped_.emplace(&backend, r.profile, r.op, r.path).second;
  if (!first && !outcome.diagnosis) return {};
  Oracle oracle;
  return map_errors(backend, r, oracle);
}

void Reporter::add_case(const std::string& impl, Backend& backend, const CaseRecord& record,
                        std::int64_t position) {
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
  add(record.id(), labels, record.outcome, map_of(backend, record));
  if (keeps_entries_) report_.entries.back().position = position;
}

void Reporter::add(const std::string& id, const Labels& labels, const Outcome& outcome,
                   const std::optional<ErrorMap>& map) {
  if (keeps_entries_) {
    report_.entries.push_back(make_entry(id, labels, outcome, map));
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
  for (const std::string& line : gate_lines(report_)) display.print(printable(line) + "\n");
  const Counts tally = report_.tally();
  if (tally.total() > 0) display.print(to_string(tally) + "\n");
  write_reports(options_, report_);
  if (!report_.unreadable.empty()) return Exit::bad_input;
  if (report_.status() == Status::fail) return Exit::failed;
  return report_.status() == Status::pass ? Exit::passed : Exit::nothing_judged;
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

Exit report_command(const Options& options, ProgressDisplay& display) {
  std::vector<StoredReport> stored;
  stored.reserve(options.report.stored.size());
  for (const std::string& file : options.report.stored) stored.push_back({file, read_report(file)});
  const bool whole = stored.size() == 1 && !stored[0].report.shard;
  Reporter reporter(options.report,
                    whole ? std::move(stored[0].report) : merge(std::move(stored), kNoBackward));
  reporter.apply_gate();
  display.print(render_summary(reporter.report()));
  return reporter.finish(display);
}

}  // namespace mambacheck
