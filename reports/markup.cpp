#include "reports/markup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace mambacheck {
namespace {

// GitHub refuses a job summary of more than 1 MiB.
constexpr std::size_t kFailuresInMarkdown = 10, kLinesInBlock = 60, kBytesInLine = 1000;

// The length of a character at the start of `text` that XML forbids, or that controls a display.
std::size_t unfit_length(std::string_view text) {
  const auto within = [&](std::string_view low, std::string_view high) {
    const std::string_view start = text.substr(0, low.size());
    return low <= start && start <= high;
  };
  if (static_cast<unsigned char>(text[0]) < 0x20) return text[0] == '\n' ? 0 : 1;
  if (text[0] == 0x7f) return 1;
  if (within("\xc2\x80", "\xc2\x9f")) return 2;
  if (within("\xef\xbf\xbe", "\xef\xbf\xbf")) return 3;
  const bool reorders = (text.starts_with("\xe2\x80") || text.starts_with("\xe2\x81")) &&
                        text.size() > 2 &&
                        (text[1] == '\x80' ? text[2] >= '\xaa' && text[2] <= '\xae'
                                           : text[2] >= '\xa6' && text[2] <= '\xa9');
  return reorders ? 3 : 0;
}

std::string cleaned(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t unfit = unfit_length(text);
    clean += unfit > 0 ? '?' : text[0];
    text.remove_prefix(std::max<std::size_t>(unfit, 1));
  }
  return clean;
}

// ---- JUnit

class Suite {
 public:
  void add(std::string_view group, std::string_view name, std::string_view element = {},
           std::string_view message = {}, std::string_view text = {}) {
    ++counts_[std::string(element)];
    ++tests_;
    body_ += fmt::format(R"(    <testcase classname="{}" name="{}" time="0")", escaped(group),
                         escaped(name));
    body_ += element.empty() ? "/>\n"
                             : fmt::format("><{0} message=\"{1}\">{2}</{0}></testcase>\n", element,
                                           escaped(message), escaped(text));
  }

  std::string render(const std::string& name, const Report& report) {
    return fmt::format(
        R"(  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="0">
    <properties>
      <property name="run" value="{}"/>
      <property name="tally" value="{}"/>
    </properties>
{}  </testsuite>
)",
        escaped(name), tests_, counts_["failure"], counts_["error"], counts_["skipped"],
        escaped(provenance(report)), to_string(report.tally()), body_);
  }

 private:
  std::string body_;
  std::map<std::string, int> counts_;
  int tests_ = 0;
};

void add_case(Suite& suite, const Entry& entry) {
  // The name stays the same from one machine to the next, so that a CI system can follow a case.
  const std::string group =
      entry.property.empty() ? "mambacheck" : fmt::format("{}.{}", entry.impl, entry.property);
  const std::string text = entry.text + entry.replay;
  switch (entry.status) {
    case Status::pass:
      return suite.add(group, entry.id);
    case Status::fail:
      return suite.add(group, entry.id, "failure", entry.summary, text);
    case Status::known:
      return suite.add(group, entry.id, "skipped", "known failure: " + entry.known, text);
    case Status::inconclusive:
      return suite.add(group, entry.id, "skipped", "inconclusive: " + entry.summary);
    case Status::skipped:
      return suite.add(group, entry.id, "skipped", entry.summary);
  }
}

// ---- Markdown. Only code is safe from links, mentions and markup, so all foreign text is code.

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

std::string table(const Matrix& matrix) {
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

}  // namespace

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string safe;
  for (const char c : cleaned(text)) {
    if (const std::size_t special = kSpecial.find(c); special != std::string_view::npos) {
      safe += kEntities.at(special);
    } else {
      safe += c;
    }
  }
  return safe;
}

std::string render_junit(const Report& report) {
  std::map<std::string, Suite> suites;
  for (const Entry& entry : report.entries)
    add_case(suites[entry.implementation.empty() ? report.command : entry.implementation], entry);

  // Whatever else fails the run must fail here too.
  const auto add = [&](std::string_view name, std::string_view element, std::string_view message) {
    suites["gate"].add("gate", name, element, message);
  };
  for (const Regression& each : report.regressions) add(each.id, "failure", each.text);
  for (const std::string& why : report.unreadable) add(why, "error", "it could not be read");
  if (const int count = report.unrecorded[Status::fail]; count > 0)
    add("further failures", "failure", fmt::format("{} more cases failed", count));
  if (report.status() == Status::skipped) add("anything judged", "error", headline(report));

  std::string text = fmt::format("{}<testsuites name=\"mambacheck\">\n", kJunitStart);
  for (auto& [name, suite] : suites) text += suite.render(name, report);
  return text + "</testsuites>\n";
}

std::string render_markdown(const Report& report) {
  std::string text = fmt::format("{}\n## {}\n\n{}\n\n", kMarkdownStart, headline(report),
                                 code(provenance(report)));
  text += section("Diagnosis", diagnosis_lines(report));
  text += section("Known failures and baseline", gate_lines(report));
  text += section("Unreadable", report.unreadable);
  const std::vector<const Entry*> failures = some_failures(report, kFailuresInMarkdown);
  if (!failures.empty())
    text +=
        fmt::format("### Failures: {} of {}\n\n", failures.size(), report.tally()[Status::fail]);
  for (const Entry* failure : failures) text += block(failure->text + failure->replay);
  for (const Matrix& matrix : matrices(report)) text += table(matrix);
  return text + section("Not judged", unjudged_lines(report));
}

}  // namespace mambacheck
