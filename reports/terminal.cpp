#include "reports/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "reports/explanations.hpp"

namespace mambacheck {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kFailuresInSummary = 3;

const char* word(Verdict verdict) {
  return std::array{"PASS", "FAIL", "INCONCLUSIVE", "SKIPPED"}.at(
      static_cast<std::size_t>(verdict));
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
  for (const Entry* failure : some_failures(report, kFailuresInSummary)) {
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
