#include "reports/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/text.hpp"

namespace mambacheck {
namespace {

constexpr std::size_t kMostRegressions = 20;

std::string cases(int count) { return fmt::format("{} case{}", count, count == 1 ? "" : "s"); }

}  // namespace

const char* word(Status status) {
  return std::array{"pass", "fail", "inconclusive", "skipped", "known"}.at(
      static_cast<std::size_t>(status));
}

Status status_of(Verdict verdict) { return kStatuses.at(static_cast<std::size_t>(verdict)); }

int Counts::total() const { return std::reduce(counts_.begin(), counts_.end()); }

std::string to_string(const Counts& counts) {
  using enum Status;
  std::string text = fmt::format("{} passed, {} failed, {} inconclusive, {} skipped", counts[pass],
                                 counts[fail], counts[inconclusive], counts[skipped]);
  if (counts[known] > 0)
    text += fmt::format(", {} known failure{}", counts[known], counts[known] == 1 ? "" : "s");
  return text;
}

Counts Report::tally() const {
  Counts counts = unrecorded;
  for (const Entry& entry : entries) ++counts[entry.status];
  return counts;
}

Status Report::status() const {
  const Counts counts = tally();
  if (std::ranges::count(attached, Status::fail, &Report::status) > 0) return Status::fail;
  if (counts[Status::fail] > 0 || !regressions.empty() || !unreadable.empty()) return Status::fail;
  return counts[Status::pass] + counts[Status::known] > 0 ? Status::pass : Status::skipped;
}

std::string tally_text(const Report& report) {
  const Counts counts = report.tally();
  if (report.command != "mutants") return to_string(counts);
  return fmt::format("{} killed, {} survived as expected, {} unexpectedly", counts[Status::pass],
                     counts[Status::known], counts[Status::fail]);
}

std::string headline(const Report& report) {
  const Status status = report.status();
  const char* verdict = status == Status::pass ? "PASS" : "FAIL";
  std::string text = fmt::format("{}: {}", status == Status::skipped ? "NOTHING JUDGED" : verdict,
                                 tally_text(report));
  if (!report.regressions.empty())
    text += fmt::format("; {} worse than the baseline", report.regressions.size());
  if (!report.unreadable.empty()) text += fmt::format("; {} unreadable", report.unreadable.size());
  for (const Report& other : report.attached) {
    // Formats do not escape a headline, and a stored report's command may be any text.
    if (other.status() == Status::fail)
      text += other.command == "mutants" ? "; a mutant survived" : "; a benchmark failed";
  }
  return text;
}

std::string provenance(const Report& report) {
  std::vector<std::string> parts = {
      fmt::format("mambacheck {} {}", report.version, report.command)};
  if (report.shard)
    parts.push_back(fmt::format("shard {} of {}", report.shard->index, report.shard->count));
  if (report.seed) parts.push_back(fmt::format("seed {}", *report.seed));
  parts.insert(parts.end(), {report.hardware, report.started});
  if (const int count = report.unrecorded.total(); count > 0)
    parts.push_back(fmt::format("{} counted but not listed", cases(count)));
  return join(parts, "; ");
}

std::vector<std::string> diagnosis_lines(const Report& report) {
  std::vector<std::string> lines;
  std::set<std::pair<std::string, std::string>> seen;
  for (const Entry& entry : report.entries) {
    if (entry.diagnosis.empty() || entry.status != Status::fail) continue;
    const std::string where = entry.property.empty()
                                  ? entry.id
                                  : fmt::format("{} {}, {}", entry.profile, entry.op, entry.path);
    if (seen.emplace(where, entry.diagnosis.front()).second)
      lines.push_back(fmt::format("{}: {}", where, entry.diagnosis.front()));
  }
  return lines;
}

std::vector<std::string> unjudged_lines(const Report& report) {
  std::map<std::pair<Status, std::string>, int> counts;
  for (const Entry& entry : report.entries) {
    if (entry.status == Status::inconclusive) {
      ++counts[{entry.status, "the budget swamps the signal"}];
    } else if (entry.status == Status::skipped) {
      ++counts[{entry.status, entry.is_case() ? entry.summary : entry.id + ": " + entry.summary}];
    }
  }
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto& [what, count] : counts)
    lines.push_back(fmt::format("{} ({}): {}", word(what.first), count, what.second));
  return lines;
}

std::vector<std::string> gate_lines(const Report& report) {
  std::vector<std::string> lines;
  // A shard or a random search cannot tell that nothing fails.
  const bool whole = !report.shard && report.command != "fuzz";
  for (const auto& [pattern, reason, failed, passed] : report.known_failures) {
    const std::string entry = fmt::format("{}  # {}", pattern, reason);
    if (failed > 0) {
      lines.push_back(fmt::format("known failure ({}{}): {}", cases(failed),
                                  passed > 0 ? fmt::format("; {} more pass", passed) : "", entry));
    } else if (whole && passed > 0) {
      lines.push_back(fmt::format("no longer fails ({} passed): {}", cases(passed), entry));
    } else if (whole) {
      lines.push_back("matches no case that passed or failed: " + entry);
    }
  }
  const std::size_t count = report.regressions.size();
  for (std::size_t i = 0; i < std::min(count, kMostRegressions); ++i) {
    const Regression& each = report.regressions[i];
    lines.push_back(fmt::format("WORSE  {}: {}", each.id, each.text));
  }
  if (count > kMostRegressions)
    lines.push_back(fmt::format("and {} more; --json lists them", count - kMostRegressions));
  if (report.compared) {
    lines.push_back(fmt::format("compared with the {} that passed in the baseline: {} worse",
                                cases(*report.compared), count));
  }
  if (report.uncompared > 0) {
    lines.push_back(
        fmt::format("not in the baseline, so not compared: {}; store a new one to cover them",
                    cases(report.uncompared)));
  }
  return lines;
}

std::vector<const Entry*> some_failures(const Report& report, std::size_t most) {
  std::vector<const Entry*> failed;
  for (const Entry& entry : report.entries) {
    if (entry.status == Status::fail) failed.push_back(&entry);
  }
  std::vector<const Entry*> some(std::min(most, failed.size()));
  for (std::size_t i = 0; i < some.size(); ++i) some[i] = failed[i * failed.size() / some.size()];
  return some;
}

}  // namespace mambacheck
