#include "reports/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"

namespace mambacheck {
namespace {

using Row = std::vector<std::string>;
using Records = std::vector<const CaseRecord*>;

constexpr std::size_t kFailuresInFull = 3;  // for each property

const char* word(Verdict verdict) {
  return std::array{"PASS", "FAIL", "INCONCLUSIVE", "SKIPPED"}.at(
      static_cast<std::size_t>(verdict));
}

std::string line(std::string_view indent, std::string_view text) {
  return fmt::format("{}{}\n", indent, printable(text));
}

std::string explain_failure(const Finding& finding, std::string_view indent) {
  std::string text;
  if (!finding.context.empty()) text += line(indent, finding.context);
  for (const Score& score : finding.scores) {
    if (score.ratio <= 1) continue;
    text += line(indent, fmt::format("{} is {} times its limit at {}: {}", score.check,
                                     ratio_text(score.ratio), score.place, score.detail));
  }
  return text;
}

std::string explain_failure(const Outcome& outcome, std::string_view indent) {
  if (outcome.error.empty()) return explain_failure(*outcome.decisive(), indent);
  std::string text;  // a traceback has several lines
  for (const std::string_view part : split(outcome.error, '\n')) text += line(indent, part);
  return text;
}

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

std::string render_diagnosis(const Diagnosis& diagnosis, std::string_view indent,
                             std::string_view heading = {}) {
  std::string text;
  for (const std::string& each : lines_of(diagnosis)) {
    text += line(indent, text.empty() ? fmt::format("{}FAIL. {}", heading, each) : "  " + each);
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

std::string ratio_text(double ratio) {
  return ratio < 100 ? fmt::format("{:.2f}", ratio) : fmt::format("{:.1e}", ratio);
}

std::string render_table(const std::vector<Row>& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string cells;
    for (std::size_t i = 0; i < row.size(); ++i) cells += fmt::format("{:{}}  ", row[i], widths[i]);
    cells.erase(cells.find_last_not_of(' ') + 1);
    text += line(indent, cells);
  }
  return text;
}

std::string render_table(const Table& table, std::string_view indent) {
  std::vector<Row> rows = {table.header};
  for (const std::vector<Table::Cell>& cells : table.rows)
    std::ranges::transform(cells, std::back_inserter(rows.emplace_back()), &Table::Cell::text);
  return render_table(rows, indent) + (table.key.empty() ? "" : line(indent, table.key));
}

std::string summary_of(const Outcome& outcome) {
  const Verdict verdict = outcome.verdict();
  if (verdict == Verdict::pass) return "";
  if (verdict == Verdict::skipped) return outcome.skipped;
  if (verdict == Verdict::inconclusive) return outcome.doubtful()->doubt;
  if (!outcome.error.empty()) return std::string(split(outcome.error, '\n').back());
  const Score& worst = outcome.decisive()->worst();
  return fmt::format("{} is {} times its limit at {}", worst.check, ratio_text(worst.ratio),
                     worst.place);
}

std::string render_outcome(const std::string& title, const Outcome& outcome,
                           const std::string& known) {
  constexpr std::string_view kIndent = "    ";
  const bool excused = !known.empty() && outcome.verdict() == Verdict::fail;
  std::string text =
      line("", fmt::format("{}  {}", excused ? "KNOWN FAILURE" : word(outcome.verdict()), title));
  if (excused) text += line(kIndent, known);
  if (!outcome.skipped.empty()) text += line(kIndent, outcome.skipped);

  // A property may compare a tensor many times. Its worst comparison stands for them.
  std::vector<const Finding*> shown;
  for (const Finding& finding : outcome.findings) {
    const auto same = std::ranges::find(shown, finding.tensor, &Finding::tensor);
    if (same == shown.end()) {
      shown.push_back(&finding);
    } else if (finding.worst().ratio > (*same)->worst().ratio) {
      *same = &finding;
    }
  }
  std::vector<Row> rows = {
      {"tensor", "verdict", "error/limit", "rms", "gain", "swamped", "worst at"}};
  for (const Finding* finding : shown) {
    const auto ratio = [&](std::string_view check) {
      const auto score = std::ranges::find(finding->scores, check, &Score::check);
      return score == finding->scores.end() ? "." : ratio_text(score->ratio);
    };
    const Score& element = finding->scores.front();
    rows.push_back({finding->tensor, word(finding->verdict()), ratio_text(element.ratio),
                    ratio("rms"), ratio("gain"), fmt::format("{:.0f}%", 100 * finding->swamped),
                    element.place});
  }
  if (!shown.empty()) text += render_table(rows, kIndent);
  if (outcome.verdict() == Verdict::fail) text += explain_failure(outcome, kIndent);
  for (const Finding* finding : shown) {
    if (finding->verdict() == Verdict::inconclusive)
      text += line(kIndent, finding->tensor + ": " + finding->doubt);
  }
  if (!outcome.contract.empty()) text += line(kIndent, "declared: " + outcome.contract);
  for (const std::string& note : outcome.notes) text += line(kIndent, note);
  if (outcome.diagnosis) text += render_diagnosis(*outcome.diagnosis, kIndent);
  return text;
}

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

std::string render_summary(const Report& report) {
  std::string text;
  for (const Report& other : report.attached) text += render_summary(other);
  text += line("", provenance(report));
  if (report.command == "mutants") return text + render_kills(report);
  for (const Table& table : tables(report))
    text += line("\n", table.title) + render_table(table, "  ");
  for (const Matrix& matrix : matrices(report)) {
    std::vector<Row> rows = {{"property", "path"}};
    rows[0].insert(rows[0].end(), matrix.precisions.begin(), matrix.precisions.end());
    for (const Matrix::Row& row : matrix.rows) {
      rows.push_back({row.property, row.path});
      for (const std::string& precision : matrix.precisions)
        rows.back().push_back(row.cells.contains(precision) ? row.cells.at(precision).text() : ".");
    }
    text += line("\n", fmt::format("{}: {}", matrix.implementation, kMatrixKey));
    text += render_table(rows, "  ");
  }
  for (const std::string& each : unjudged_lines(report)) text += line("  ", each);
  for (const std::string& each : report.unreadable) text += line("  unreadable: ", each);
  for (const Entry* failure : some_failures(report, kFailuresInFull)) {
    text += "\n";
    for (const std::string_view part : split(failure->text, '\n')) {
      if (!part.empty()) text += line("", part);
    }
    if (!failure->replay.empty()) text += line("    ", failure->replay);
  }
  text += "\n";
  for (const std::string& each : diagnosis_lines(report)) text += line("", each);
  return text;
}

std::string render_kills(const Report& report) {
  std::string survivors;
  for (const Entry& entry : report.entries) {
    if (!entry.kill || !entry.fails()) continue;
    survivors +=
        line("", fmt::format("{} survives in {} ({}): {}", entry.kill->mutant, entry.precision,
                             join(entry.kill->survives_in),
                             entry.status == Status::known ? entry.known : "NOT EXPECTED"));
  }
  return fmt::format("{}\n{}\n{}", render_table(kill_table(report), ""),
                     render_table(kill_totals(report), ""), survivors);
}

}  // namespace mambacheck
