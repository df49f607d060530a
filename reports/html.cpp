#include <fmt/core.h>

#include <algorithm>

#include "reports/diagnosed.hpp"
#include "reports/figure.hpp"
#include "reports/markup.hpp"
#include "reports/tables.hpp"

namespace mambacheck {
namespace {

// With more failures than this, the rest get one line each.
constexpr std::size_t kFailuresDrawn = 300;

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
section + section { margin-top: 3rem }
nav a { margin-right: 1rem }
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
.listing td { text-align: left }
a { color: inherit }
.edge { border-left: 2px solid var(--faint) }
td.pass { background: linear-gradient(to right, var(--good) var(--used), transparent 0) }
h1.fail, td.fail { background: var(--bad); color: #fff }
td.known { background: var(--known) }
td.skipped, td.inconclusive { color: var(--faint) }
summary { cursor: pointer; padding: .2rem 0 }
article { border-left: 4px solid var(--bad); padding: .2rem .8rem; margin: .9rem 0;
  content-visibility: auto; contain-intrinsic-size: auto 30rem }
article.known { border-color: var(--known) }
article:target { outline: 2px solid var(--faint) }
figure { margin: .6rem 0; max-width: 60rem }
figcaption { color: var(--faint); font-size: 13px }
svg text { font-size: 11px; fill: var(--faint) }
svg line { stroke: var(--rule) }
svg line.limit { stroke: var(--ink); stroke-dasharray: 5 3 }
svg path { fill: none; shape-rendering: crispEdges }
svg .curve { stroke: #3178c6; stroke-width: 1.5 }
svg .within { stroke: #2f9e62 }
svg .over { stroke: var(--bad) }
</style>
)css";

std::string list(std::string_view title, const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  std::string text = fmt::format("<h2>{}</h2>\n<ul>\n", title);
  for (const std::string& line : lines) text += fmt::format("<li>{}</li>\n", escaped(line));
  return text + "</ul>\n";
}

// The failures that are drawn in full, and their places on the page.
using Anchors = std::map<const Entry*, std::string>;

// Those with a diagnosis, those that the matrices link to, and an even spread of the others.
Anchors choose_failures(const Report& report, const std::vector<Matrix>& all, std::size_t part) {
  Anchors anchors;
  const auto draw = [&](const Entry* entry) {
    if (entry != nullptr)
      anchors[entry] = fmt::format("case-{}-{}", part, entry - report.entries.data());
  };
  for (const Matrix& matrix : all) {
    for (const Matrix::Row& row : matrix.rows) {
      for (const auto& item : row.cells) draw(item.second.shown);
    }
  }
  std::vector<const Entry*> others;
  for (const Entry& entry : report.entries) {
    if (!entry.fails() || anchors.contains(&entry)) continue;
    entry.diagnosis.empty() || entry.property.empty() ? others.push_back(&entry) : draw(&entry);
  }
  const std::size_t room =
      std::min(others.size(), kFailuresDrawn - std::min(anchors.size(), kFailuresDrawn));
  for (std::size_t i = 0; i < room; ++i) draw(others[i * others.size() / room]);
  return anchors;
}

std::string shaded_cell(std::string_view classes, double share, std::string_view hint,
                        std::string_view html) {
  return fmt::format(R"(<td class="{}" style="--used:{:.0f}%" title="{}">{}</td>)", classes,
                     100 * std::clamp(share, 0.0, 1.0), escaped(hint), html);
}

std::string cell_of(const Matrix::Cell& cell, std::string_view edge, const Anchors& anchors) {
  return shaded_cell(fmt::format("{} {}", word(cell.status()), edge), cell.worst.value_or(0),
                     to_string(cell.counts),
                     cell.shown != nullptr ? fmt::format(R"(<a href="#{}">{}</a>)",
                                                         anchors.at(cell.shown), cell.text())
                                           : cell.text());
}

// A row for each property, and the precisions side by side under each path.
std::string html_of(const Matrix& matrix, const Anchors& anchors) {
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
      return cell != cells.end() ? cell_of(*cell->second, edge, anchors)
                                 : fmt::format(R"(<td class="{}"></td>)", edge);
    });
  }
  return text + "</tbody></table></div>\n";
}

std::string html_of(const Table& table) {
  std::string text = fmt::format("<h2>{}</h2>\n", escaped(table.title));
  if (!table.key.empty()) text += fmt::format("<p>{}</p>\n", table.key);
  text += R"(<div class="wide"><table class="listing"><thead><tr>)";
  for (const std::string& name : table.header) text += fmt::format("<th>{}</th>", escaped(name));
  text += "</tr></thead><tbody>\n";
  for (const std::vector<Table::Cell>& row : table.rows) {
    text += fmt::format("<tr><th>{}</th>", escaped(row[0].text));
    for (const Table::Cell& cell : std::span(row).subspan(1)) {
      text += cell.status
                  ? shaded_cell(word(*cell.status), cell.share, cell.hint, escaped(cell.text))
                  : fmt::format("<td>{}</td>", escaped(cell.text));
    }
    text += "</tr>\n";
  }
  return text + "</tbody></table></div>\n";
}

// The failure whose diagnosis stands for this one, if it is of a forward pass and has none.
const Entry* diagnosed_for(const Entry& entry, const Anchors& anchors) {
  if (!entry.diagnosis.empty() || !entry.ratio || entry.property.empty() ||
      entry.property.starts_with("grad"))
    return nullptr;
  for (const auto& [other, anchor] : anchors) {
    if (!other->diagnosis.empty() && diagnosed_path(*other) == diagnosed_path(entry)) return other;
  }
  return nullptr;
}

std::string article(const Entry& entry, const Anchors& anchors) {
  std::string text = fmt::format("<article id=\"{}\" class=\"{}\"><h3>{}</h3>\n",
                                 anchors.at(&entry), word(entry.status), escaped(entry.id));
  if (!entry.known.empty()) text += fmt::format("<p>Known: {}</p>\n", escaped(entry.known));
  if (entry.map) text += render_figure(*entry.map);
  // The first line of the text repeats the id.
  text += fmt::format("<pre>{}</pre>\n", escaped(entry.text.substr(entry.text.find('\n') + 1)));
  if (const Entry* other = diagnosed_for(entry, anchors)) {
    text += fmt::format("<p><a href=\"#{}\">The diagnosis of this path</a>: {}</p>\n",
                        anchors.at(other), escaped(other->diagnosis.front()));
  }
  if (!entry.replay.empty())
    text += fmt::format("<pre class=\"replay\">{}</pre>\n", escaped(entry.replay));
  return text + "</article>\n";
}

std::string articles(const std::vector<const Entry*>& entries, const Anchors& anchors) {
  std::string text, rest;
  int more = 0;
  for (const Entry* entry : entries) {
    if (anchors.contains(entry)) {
      text += article(*entry, anchors);
    } else {
      rest += escaped(fmt::format("{}\n    {}\n", entry->replay.empty() ? entry->id : entry->replay,
                                  entry->summary));
      ++more;
    }
  }
  if (more == 0) return text;
  return fmt::format(
      "{}<details><summary>{} more. Run one with --html to draw "
      "it.</summary><pre>{}</pre></details>\n",
      text, more, rest);
}

std::string failure_groups(const Report& report, Status status, std::string_view title,
                           const Anchors& anchors) {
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
    text += articles(groups[name], anchors) + "</details>\n";
  }
  return text;
}

std::string html_of(const Report& report, std::size_t part) {
  std::string text =
      fmt::format("<section id=\"part-{}\"><h1 class=\"{}\">{}</h1>\n<p>{}</p>\n", part,
                  word(report.status()), headline(report), escaped(provenance(report)));
  if (!report.attached.empty()) {
    text += "<nav>Further down: ";
    for (std::size_t i = 0; i < report.attached.size(); ++i)
      text +=
          fmt::format(R"(<a href="#part-{}">{}</a>)", i + 1, escaped(report.attached[i].command));
    text += "</nav>\n";
  }
  text += list("Diagnosis", diagnosis_lines(report));
  text += list("Known failures and baseline", gate_lines(report));
  text += list("Unreadable", report.unreadable);
  const std::vector<Matrix> all = matrices(report);
  const Anchors anchors = choose_failures(report, all, part);
  for (const Matrix& matrix : all) text += html_of(matrix, anchors);
  for (const Table& table : tables(report)) text += html_of(table);
  text += list("Not judged", unjudged_lines(report));
  text += failure_groups(report, Status::fail, "Failures", anchors);
  text += failure_groups(report, Status::known, "Known failures", anchors);
  return text + "</section>\n";
}

}  // namespace

std::string render_html(const Report& report) {
  std::string text = fmt::format("{}{}<title>mambacheck: {}</title></head><body>\n{}", kHtmlStart,
                                 kHead, headline(report), html_of(report, 0));
  for (std::size_t i = 0; i < report.attached.size(); ++i)
    text += html_of(report.attached[i], i + 1);
  return text + "</body></html>\n";
}

}  // namespace mambacheck
