// What `check` prints for one implementation.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "reports/explanations.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

using Row = std::vector<std::string>;
using Records = std::vector<const CaseRecord*>;

constexpr std::size_t kFailuresInFull = 3;  // for each property

template <class Keep>
Records filtered(const Records& records, Keep keep) {
  Records kept;
  std::ranges::copy_if(records, std::back_inserter(kept), keep);
  return kept;
}

Records with_verdict(const Records& records, Verdict verdict) {
  return filtered(records,
                  [=](const CaseRecord* record) { return record->outcome.verdict() == verdict; });
}

const Score* worst_of(const Records& records) {
  const Score* worst = nullptr;
  for (const CaseRecord* record : records) {
    for (const Finding& finding : record->outcome.findings) {
      if (worst == nullptr || finding.worst().ratio > worst->ratio) worst = &finding.worst();
    }
  }
  return worst;
}

Row summary_row(const std::string& property, Path path, const Records& records,
                std::optional<std::size_t> known) {
  Row row = {property, std::string(name(path))};
  for (const Verdict verdict : kVerdicts) {
    const std::size_t count = with_verdict(records, verdict).size();
    row.push_back(count == 0 ? "." : std::to_string(count));
  }
  if (known) row.push_back(*known == 0 ? "." : std::to_string(*known));
  for (const Precision precision : kPrecisions) {
    const Score* worst = worst_of(
        filtered(records, [=](const CaseRecord* r) { return r->recipe.precision == precision; }));
    row.push_back(worst != nullptr ? ratio_text(worst->ratio) : ".");
  }
  const Score* worst = worst_of(records);
  row.push_back(worst != nullptr ? worst->place : "");
  return row;
}

std::string counted(std::string_view label, const std::map<std::string, int>& counts) {
  std::string lines;
  for (const auto& [what, count] : counts) {
    lines +=
        line("  ", fmt::format("{} ({} case{}): {}", label, count, count == 1 ? "" : "s", what));
  }
  return lines;
}

// A line for each distinct, non-empty text(record), with its count.
template <class Text>
std::string counted(const Records& records, std::string_view label, Text text) {
  std::map<std::string, int> counts;
  for (const CaseRecord* record : records) ++counts[text(*record)];
  counts.erase("");
  return counted(label, counts);
}

std::string notes(const Records& records) {
  std::map<std::string, int> counts;
  for (const CaseRecord* record : records) {
    for (const std::string& note : record->outcome.notes) ++counts[note];
  }
  return counted("note", counts);
}

std::string contracts(const Records& records) {
  std::map<std::string, std::set<Precision>> users;
  for (const CaseRecord* record : records)
    users[record->outcome.contract].insert(record->recipe.precision);
  users.erase("");
  std::string lines;
  for (const auto& [terms, precisions] : users) {
    std::vector<std::string> names;
    for (const Precision precision : precisions) names.emplace_back(name(precision));
    lines += line("  ", fmt::format("declared for {}: {}", join(names), terms));
  }
  return lines;
}

// A traceback is shown once, however many cases end in it.
std::string failures(const Records& of_property, std::set<std::string>& tracebacks) {
  const Records failed = with_verdict(of_property, Verdict::fail);
  std::string text;
  for (std::size_t i = 0; i < std::min(failed.size(), kFailuresInFull); ++i) {
    // Spread over the list, so that they differ in more than their path.
    const CaseRecord& record =
        *failed[i * failed.size() / std::min(failed.size(), kFailuresInFull)];
    const std::string& error = record.outcome.error;
    const bool seen = error.find('\n') != std::string::npos && !tracebacks.insert(error).second;
    text += line("\n  FAIL  ", record.id());
    text += seen ? line("        as above: ", split(error, '\n').back())
                 : explain_failure(record.outcome, "        ");
  }
  if (failed.size() > kFailuresInFull) {
    text += fmt::format("\n  {} more cases of {} failed; --verbose lists them\n",
                        failed.size() - kFailuresInFull, failed[0]->property);
  }
  return text;
}

std::string diagnoses(const Records& records) {
  std::string text;
  for (const CaseRecord* record : records) {
    if (!record->outcome.diagnosis) continue;
    const Recipe& r = record->recipe;
    text += render_diagnosis(*record->outcome.diagnosis, "  ",
                             fmt::format("{} {}{}, {}: ", r.profile->name,
                                         r.sizes.mimo ? "MIMO " : "", name(r.op), name(r.path)));
  }
  return text.empty() ? text : "\n" + text;
}

}  // namespace

std::string render_check(const std::string& implementation, std::span<const CaseRecord> records,
                         const std::function<bool(const std::string& id)>& is_known) {
  Records all, known;
  std::vector<std::string> properties;
  for (const CaseRecord& record : records) {
    const bool excused =
        is_known && record.outcome.verdict() == Verdict::fail && is_known(record.id());
    (excused ? known : all).push_back(&record);
    if (std::ranges::count(properties, record.property) == 0) properties.push_back(record.property);
  }

  std::vector<Row> rows = {{"property", "path", "pass", "fail", "inconcl", "skip"}};
  if (!known.empty()) rows[0].emplace_back("known");
  for (const Precision precision : kPrecisions) rows[0].emplace_back(name(precision));
  rows[0].emplace_back("worst at");
  std::string failed;
  std::set<std::string> tracebacks;
  for (const std::string& property : properties) {
    const Records of_property =
        filtered(all, [&](const CaseRecord* record) { return record->property == property; });
    for (const Path path : kPaths) {
      const Records cell = filtered(
          of_property, [=](const CaseRecord* record) { return record->recipe.path == path; });
      const std::size_t excused = std::ranges::count_if(known, [&](const CaseRecord* record) {
        return record->property == property && record->recipe.path == path;
      });
      if (cell.empty() && excused == 0) continue;
      rows.push_back(
          summary_row(property, path, cell, known.empty() ? std::nullopt : std::optional(excused)));
    }
    failed += failures(of_property, tracebacks);
  }

  return line("",
              implementation + ": the worst error over its limit, by precision; above 1 fails") +
         render_table(rows, "  ") + contracts(all) +
         counted(all, "skipped", [](const CaseRecord& record) { return record.outcome.skipped; }) +
         counted(with_verdict(all, Verdict::inconclusive), "inconclusive",
                 [](const CaseRecord& record) {
                   return "the budget swamps the signal in the regime " + record.recipe.regime;
                 }) +
         notes(all) + failed + diagnoses(all);
}

}  // namespace mambacheck
