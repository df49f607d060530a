// Only code is safe from links, mentions and markup, so all foreign text is code.
#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "reports/markup.hpp"
#include "reports/tables.hpp"

namespace mambacheck {
namespace {

// GitHub refuses a job summary of more than 1 MiB.
constexpr std::size_t kFailuresInMarkdown = 10, kLinesInBlock = 60, kBytesInLine = 1000;

std::string shortened(std::string_view line) {
  if (line.size() <= kBytesInLine) return std::string(line);
  std::size_t end = kBytesInLine;
  while ((line[end] & 0xc0) == 0x80) --end;  // not inside a character
  return fmt::format("{}...", line.substr(0, end));
}

std::string fence_for(std::string_view text, std::size_t shortest) {
  std::string fence(shortest, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string code(std::string_view text) {
  if (text.empty()) return "";
  const std::string line = shortened(cleaned(printable(text)));
  return fmt::format("{0}{2}{1}{2}{0}", fence_for(line, 1), line,
                     line.find('`') != std::string::npos ? " " : "");
}

// A bar ends a table's cell even inside code.
std::string code_cell(std::string text) {
  std::ranges::replace(text, '|', '/');
  return code(text);
}

std::string block(std::string_view text) {
  const std::string clean = cleaned(text);
  std::vector<std::string> lines;
  for (const std::string_view line : split(clean, '\n')) lines.push_back(shortened(line));
  if (lines.back().empty()) lines.pop_back();
  if (lines.size() > kLinesInBlock) {  // a traceback's end matters as much as its start
    const auto gap =
        lines.erase(lines.begin() + kLinesInBlock / 2, lines.end() - kLinesInBlock / 2);
    lines.insert(gap, "...");
  }
  const std::string body = join(lines, "\n");
  return fmt::format("{0}text\n{1}\n{0}\n\n", fence_for(body, 3), body);
}

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("### {}\n\n{}", title, block(join(lines, "\n")));
}

std::string markdown_of(const Matrix& matrix) {
  std::string text =
      fmt::format("### {}\n\n{}\n\n| property | path |", code(matrix.implementation), kMatrixKey);
  std::string rule = "\n|---|---|";
  for (const std::string& precision : matrix.precisions) {
    text += fmt::format(" {} |", code_cell(precision));
    rule += "--:|";
  }
  text += rule;
  for (const Matrix::Row& row : matrix.rows) {
    text += fmt::format("\n| {} | {} |", code_cell(row.property), code_cell(row.path));
    for (const std::string& precision : matrix.precisions) {
      const auto cell = row.cells.find(precision);
      text += cell == row.cells.end()
                  ? " |"
                  : fmt::format(" {1}{0}{1} |", cell->second.text(),
                                cell->second.status() == Status::fail ? "**" : "");
    }
  }
  return text + "\n\n";
}

std::string markdown_of(const Table& table) {
  std::string text =
      fmt::format("### {}\n\n{}{}|", code(table.title), table.key, table.key.empty() ? "" : "\n\n");
  std::string rule = "\n|";
  for (const std::string& name : table.header) {
    text += fmt::format(" {} |", code_cell(name));
    rule += "---|";
  }
  text += rule;
  for (const std::vector<Table::Cell>& row : table.rows) {
    text += "\n|";
    for (const Table::Cell& cell : row)
      text += fmt::format(" {1}{0}{1} |", code_cell(cell.text),
                          cell.status == Status::fail ? "**" : "");
  }
  return text + "\n\n";
}

std::string markdown_of(const Report& report) {
  std::string text = fmt::format("## {}\n\n{}\n\n", headline(report), code(provenance(report)));
  text += section("Diagnosis", diagnosis_lines(report));
  text += section("Known failures and baseline", gate_lines(report));
  text += section("Unreadable", report.unreadable);
  const std::vector<const Entry*> failures = some_failures(report, kFailuresInMarkdown);
  if (!failures.empty())
    text +=
        fmt::format("### Failures: {} of {}\n\n", failures.size(), report.tally()[Status::fail]);
  for (const Entry* failure : failures) text += block(failure->text + failure->replay);
  for (const Matrix& matrix : matrices(report)) text += markdown_of(matrix);
  for (const Table& table : tables(report)) text += markdown_of(table);
  return text + section("Not judged", unjudged_lines(report));
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string text = fmt::format("{}\n{}", kMarkdownStart, markdown_of(report));
  for (const Report& other : report.attached) text += markdown_of(other);
  return text;
}

}  // namespace mambacheck
