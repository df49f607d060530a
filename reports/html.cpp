#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reports/markup.hpp"

namespace mambacheck {
namespace {

// The policy lets nothing load or run, whatever a name or a message holds.
constexpr std::string_view kHead = R"css(<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --ink: #1c2128; --paper: #fff; --faint: #59636e; --rule: #d8dee4;
  --well: #f6f8fa; --good: #b7e4c7; --bad: #c1272d; --known: #ffe08a }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --paper: #0d1117; --faint: #9198a1;
  --rule: #30363d; --well: #161b22; --good: #1b5235; --known: #5c4700 } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 76rem; margin: 0 auto; padding: 1rem 1.5rem 4rem }
h1 { font-size: 1.35rem; padding: .7rem 1rem; border-radius: 6px; background: var(--known) }
h1.pass { background: var(--good) }
h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem }
p, small { color: var(--faint) }
pre, li, h3 { font: 13px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
h3 { font-weight: bold; margin: 0 0 .4rem }
pre { background: var(--well); padding: .6rem .8rem; margin: .4rem 0; white-space: pre-wrap }
pre.replay { user-select: all }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { border: 1px solid var(--rule); padding: .2rem .45rem; white-space: nowrap }
th { font-weight: 600 }
tbody th { text-align: left }
td { text-align: right; min-width: 2.6rem }
td a { color: inherit }
.edge { border-left: 2px solid var(--faint) }
td.pass { background: linear-gradient(to right, var(--good) var(--used), transparent 0) }
h1.fail, td.fail { background: var(--bad); color: #fff }
td.known { background: var(--known) }
td.skipped, td.inconclusive { color: var(--faint) }
summary { cursor: pointer; padding: .2rem 0 }
article { border-left: 4px solid var(--bad); padding: .2rem .8rem; margin: .9rem 0 }
article.known { border-color: var(--known) }
article:target { outline: 2px solid var(--faint) }
figure { margin: .6rem 0; max-width: 60rem }
figcaption { color: var(--faint); font-size: 13px }
svg text { font-size: 11px; fill: var(--faint) }
svg line { stroke: var(--rule) }
svg line.limit { stroke: var(--ink); stroke-dasharray: 5 3 }
svg polyline { fill: none; stroke: #3178c6; stroke-width: 1.5 }
svg rect { fill: #2f9e62; shape-rendering: crispEdges }
svg rect.over { fill: var(--bad) }
</style>
)css";

std::string list(std::string_view title, const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  std::string text = fmt::format("<h2>{}</h2>\n<ul>\n", title);
  for (const std::string& line : lines) text += fmt::format("<li>{}</li>\n", escaped(line));
  return text + "</ul>\n";
}

std::string anchor(const Report& report, const Entry& entry) {
  return fmt::format("case-{}", &entry - report.entries.data());
}

std::string cell_of(const Report& report, const Matrix::Cell& cell, std::string_view edge) {
  const std::string text =
      cell.shown != nullptr
          ? fmt::format(R"(<a href="#{}">{}</a>)", anchor(report, *cell.shown), cell.text())
          : cell.text();
  return fmt::format(R"(<td class="{} {}" style="--used:{:.0f}%" title="{}">{}</td>)",
                     word(cell.status()), edge, 100 * std::clamp(cell.worst.value_or(0), 0.0, 1.0),
                     to_string(cell.counts), text);
}

// A row for each property, and the precisions side by side under each path.
std::string table(const Report& report, const Matrix& matrix) {
  std::vector<std::string> paths, properties;
  std::map<std::array<std::string, 3>, const Matrix::Cell*> cells;
  for (const Matrix::Row& row : matrix.rows) {
    if (std::ranges::count(paths, row.path) == 0) paths.push_back(row.path);
    if (std::ranges::count(properties, row.property) == 0) properties.push_back(row.property);
    for (const auto& [precision, cell] : row.cells)
      cells[{row.property, row.path, precision}] = &cell;
  }
  const auto columns = [&](const auto& render) {
    std::string text;
    for (const std::string& path : paths) {
      for (const std::string& precision : matrix.precisions)
        text += render(path, precision, precision == matrix.precisions.front() ? "edge" : "");
    }
    return text + "</tr>\n";
  };

  std::string text = fmt::format(
      "<h2>{}</h2>\n<p>{}</p>\n<div class=\"wide\"><table><thead><tr><td rowspan=\"2\"></td>",
      escaped(matrix.implementation), kMatrixKey);
  for (const std::string& path : paths) {
    text += fmt::format(R"(<th class="edge" colspan="{}">{}</th>)", matrix.precisions.size(),
                        escaped(path));
  }
  text += "</tr>\n<tr>";
  text += columns([](const std::string&, const std::string& precision, const char* edge) {
    return fmt::format(R"(<th class="{}">{}</th>)", edge, escaped(precision));
  });
  text += "</thead><tbody>\n";
  for (const std::string& property : properties) {
    text += fmt::format("<tr><th>{}</th>", escaped(property));
    text += columns([&](const std::string& path, const std::string& precision, const char* edge) {
      const auto cell = cells.find({property, path, precision});
      return cell != cells.end() ? cell_of(report, *cell->second, edge)
                                 : fmt::format(R"(<td class="{}"></td>)", edge);
    });
  }
  return text + "</tbody></table></div>\n";
}

// The worst error along the sequence, above a map of tokens by heads on the same axis.
std::string figure(const ErrorMap& map) {
  constexpr double kLeft = 60, kWidth = 840, kTop = 10, kHeight = 110, kMapTop = 132;
  constexpr double kLowest = -2, kHighest = 8;  // powers of ten
  const auto power = [=](double ratio) {
    return ratio > 0 ? std::clamp(std::log10(ratio), kLowest, kHighest) : kLowest;
  };
  const std::size_t rows = map.ratios.size(), columns = map.ratios[0].size();
  std::vector<double> worst(columns, kLowest);
  for (const std::vector<double>& row : map.ratios) {
    for (std::size_t c = 0; c < columns; ++c) worst[c] = std::max(worst[c], power(row[c]));
  }
  const int top = std::max(1, static_cast<int>(std::ceil(std::ranges::max(worst))));
  const auto y = [&](double at) { return kTop + kHeight * (top - at) / (top - kLowest); };
  const auto x = [&](double token) {
    return std::round(kLeft + kWidth * std::min(token / static_cast<double>(map.tokens), 1.0));
  };
  const auto edge = [&](std::size_t c) {
    return x(static_cast<double>(c) * map.tokens_per_column);
  };
  const auto label = [](double at_x, double at_y, const char* side, const std::string& text) {
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", at_x, at_y,
                       side, text);
  };

  std::string svg;
  for (int at = static_cast<int>(kLowest); at <= top; at += top > 3 ? 2 : 1) {
    svg += fmt::format(R"(<line class="{0}" x1="{1}" x2="{2}" y1="{3:.1f}" y2="{3:.1f}"/>)",
                       at == 0 ? "limit" : "", kLeft, kLeft + kWidth, y(at));
    svg += label(kLeft - 6, y(at) + 4, "end", at == 0 ? "limit" : fmt::format("1e{}", at));
  }
  svg += R"(<polyline points=")";
  for (std::size_t c = 0; c < columns; ++c)
    svg += fmt::format("{0:.1f},{2:.1f} {1:.1f},{2:.1f} ", edge(c), edge(c + 1), y(worst[c]));
  svg += R"("/>)";

  const double row_height = rows > 4 ? 12 : 18, bottom = kMapTop + row_height * rows;
  for (std::size_t r = 0; r < rows; ++r) {
    const double row_top = kMapTop + row_height * r;
    svg += label(kLeft - 6, row_top + row_height / 2 + 4, "end",
                 map.heads > 1 ? fmt::format("head {}", r * map.heads_per_row) : "out");
    for (std::size_t c = 0; c < columns; ++c) {
      const double ratio = map.ratios[r][c];
      svg += fmt::format(
          R"(<rect{} x="{:.1f}" y="{}" width="{:.1f}" height="{}" opacity="{:.2f}"/>)",
          ratio > 1 ? R"( class="over")" : "", edge(c), row_top, edge(c + 1) - edge(c),
          row_height - 1, ratio > 1 ? 0.35 + 0.65 * power(ratio) / top : 0.25 + 0.5 * ratio);
    }
  }
  // Chunks are powers of two, so the ticks are too.
  std::int64_t tick = 1;
  while (map.tokens / tick > 12) tick *= 2;
  for (std::int64_t i = 0; i <= (map.tokens - 1) / tick; ++i) {
    const double at = x(static_cast<double>(i * tick));
    svg += fmt::format(R"(<line class="limit" x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)", at,
                       bottom, bottom + 4);
    svg += label(at, bottom + 16, "middle", std::to_string(i * tick));
  }
  svg += label(kLeft - 14, bottom + 16, "end", "token");
  return fmt::format(
      "<figure><svg viewBox=\"0 0 {} {}\" role=\"img\">{}</svg>\n<figcaption>The worst error of "
      "out over its limit, along the sequence and by head. Red is over the limit.</figcaption>"
      "</figure>\n",
      kLeft + kWidth + 20, bottom + 22, svg);
}

std::string article(const Report& report, const Entry& entry) {
  std::string text = fmt::format("<article id=\"{}\" class=\"{}\"><h3>{}</h3>\n",
                                 anchor(report, entry), word(entry.status), escaped(entry.id));
  if (!entry.known.empty()) text += fmt::format("<p>Known: {}</p>\n", escaped(entry.known));
  if (entry.map) text += figure(*entry.map);
  // The first line of the text repeats the id.
  text += fmt::format("<pre>{}</pre>\n", escaped(entry.text.substr(entry.text.find('\n') + 1)));
  if (!entry.replay.empty())
    text += fmt::format("<pre class=\"replay\">{}</pre>\n", escaped(entry.replay));
  return text + "</article>\n";
}

std::string failures(const Report& report, Status status, std::string_view title) {
  std::vector<std::string> order;
  std::map<std::string, std::vector<const Entry*>> groups;
  for (const Entry& entry : report.entries) {
    if (entry.status != status) continue;
    const std::string name =
        entry.property.empty() ? report.command : fmt::format("{}: {}", entry.impl, entry.property);
    if (!groups.contains(name)) order.push_back(name);
    groups[name].push_back(&entry);
  }
  std::string text = order.empty() ? "" : fmt::format("<h2>{}</h2>\n", title);
  for (const std::string& name : order) {
    text += fmt::format("<details{}><summary>{} <small>({})</small></summary>\n",
                        status == Status::fail ? " open" : "", escaped(name), groups[name].size());
    for (const Entry* entry : groups[name]) text += article(report, *entry);
    text += "</details>\n";
  }
  return text;
}

}  // namespace

std::string render_html(const Report& report) {
  std::string text = fmt::format(
      "{0}{1}<title>mambacheck: {2}</title></head><body>\n<h1 class=\"{3}\">{2}</h1>\n<p>{4}</p>\n",
      kHtmlStart, kHead, headline(report), word(report.status()), escaped(provenance(report)));
  text += list("Diagnosis", diagnosis_lines(report));
  text += list("Known failures and baseline", gate_lines(report));
  text += list("Unreadable", report.unreadable);
  for (const Matrix& matrix : matrices(report)) text += table(report, matrix);
  text += list("Not judged", unjudged_lines(report));
  text += failures(report, Status::fail, "Failures");
  text += failures(report, Status::known, "Known failures");
  return text + "</body></html>\n";
}

}  // namespace mambacheck
