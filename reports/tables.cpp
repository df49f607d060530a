#include "reports/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/text.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

template <class Item, class Is>
Item& find_or_add(std::vector<Item>& items, Is is, Item fresh) {
  const auto found = std::ranges::find_if(items, is);
  return found != items.end() ? *found : items.emplace_back(std::move(fresh));
}

void add_to_cell(Matrix::Cell& cell, const Entry& entry) {
  if (entry.fails() && cell.counts[entry.status] + cell.counts[Status::fail] == 0)
    cell.shown = &entry;
  ++cell.counts[entry.status];
  cell.worst = std::max(cell.worst, entry.ratio);
}

std::string title_of(const Entry& entry) {
  if (entry.implementation.empty()) return "files";
  if (entry.implementation.starts_with(entry.impl)) return entry.implementation;
  return fmt::format("{} ({})", entry.impl, entry.implementation);
}

std::size_t rank_of(const std::string& precision) {
  return std::ranges::find(kPrecisions, precision, [](Precision each) { return name(each); }) -
         kPrecisions.begin();
}

std::vector<std::string> precisions_of_mutants(const Report& report) {
  std::vector<std::string> all;
  for (const Entry& entry : report.entries) {
    if (entry.kill && std::ranges::count(all, entry.precision) == 0) all.push_back(entry.precision);
  }
  std::ranges::stable_sort(all, {}, rank_of);
  return all;
}

// A new row has a dot in every column but the first.
std::vector<Table::Cell>& row_named(Table& table, const std::string& name) {
  std::vector<Table::Cell> fresh(table.header.size(), {"."});
  fresh[0].text = name;
  return find_or_add(
      table.rows, [&](const std::vector<Table::Cell>& row) { return row[0].text == name; },
      std::move(fresh));
}

Table::Cell share_killed(std::int64_t killed, std::int64_t all) {
  return {fmt::format("{}/{}", killed, all), Status::pass, static_cast<double>(killed) / all};
}

}  // namespace

Status Matrix::Cell::status() const {
  using enum Status;
  for (const Status status : {fail, known, pass, inconclusive}) {
    if (counts[status] > 0) return status;
  }
  return skipped;
}

std::string Matrix::Cell::text() const {
  const Status shown_as = status();
  if (shown_as == Status::pass && worst) return ratio_text(*worst);
  return fmt::format("{} {}", counts[shown_as], shown_as == Status::fail ? "FAIL" : word(shown_as));
}

std::vector<Matrix> matrices(const Report& report) {
  std::vector<Matrix> all;
  if (report.command == "bench") return all;  // its few cases are in its tables
  for (const Entry& entry : report.entries) {
    if (!entry.is_case()) continue;
    const std::string title = title_of(entry);
    Matrix& matrix = find_or_add(
        all, [&](const Matrix& each) { return each.implementation == title; }, Matrix{title});
    if (std::ranges::count(matrix.precisions, entry.precision) == 0)
      matrix.precisions.push_back(entry.precision);
    const std::string property =
        entry.property.empty() ? fmt::format("{} {}", entry.profile, entry.op) : entry.property;
    Matrix::Row& row = find_or_add(
        matrix.rows,
        [&](const Matrix::Row& each) {
          return each.property == property && each.path == entry.path;
        },
        Matrix::Row{property, entry.path});
    add_to_cell(row.cells[entry.precision], entry);
  }
  for (Matrix& matrix : all) {
    std::ranges::stable_sort(matrix.precisions, {}, rank_of);
    std::map<std::string, std::size_t> order;
    for (const Matrix::Row& row : matrix.rows) order.emplace(row.property, order.size());
    std::ranges::stable_sort(matrix.rows, {},
                             [&](const Matrix::Row& row) { return order.at(row.property); });
  }
  return all;
}

Table kill_totals(const Report& report) {
  const std::vector<std::string> precisions = precisions_of_mutants(report);
  Table table{"Mutants killed", "", {"killed (correct kernels failed)"}};
  table.header.insert(table.header.end(), precisions.begin(), precisions.end());
  for (std::size_t p = 0; p < precisions.size(); ++p) {
    Counts counts;
    for (const Entry& entry : report.entries) {
      if (entry.kill && entry.precision == precisions[p]) ++counts[entry.status];
    }
    row_named(table, "mambacheck")[1 + p] = share_killed(counts[Status::pass], counts.total());
    for (const Criterion& criterion : report.criteria) {
      if (criterion.precision != precisions[p]) continue;
      Table::Cell cell = share_killed(criterion.killed, counts.total());
      cell.text += fmt::format(" ({}/{})", criterion.false_alarms, criterion.correct_kernels);
      if (criterion.false_alarms > 0) cell.status = Status::known;
      row_named(table, criterion.name)[1 + p] = std::move(cell);
    }
  }
  return table;
}

Table kill_table(const Report& report) {
  const std::vector<std::string> precisions = precisions_of_mutants(report);
  Table table{"What killed each mutant",
              "A dot: the contract allows it, so it is no fault there.",
              {"mutant", "class"}};
  table.header.insert(table.header.end(), precisions.begin(), precisions.end());
  table.header.emplace_back("models");
  for (const Entry& entry : report.entries) {
    if (!entry.kill) continue;
    const Kill& kill = *entry.kill;
    std::vector<Table::Cell>& row = row_named(table, kill.mutant);
    row[1].text = kill.fault_class;
    row.back().text = kill.models;
    const bool killed = entry.status == Status::pass;
    row[2 + (std::ranges::find(precisions, entry.precision) - precisions.begin())] = {
        killed ? kill.killer : "SURVIVES", entry.status, 1,
        killed ? kill.case_id : join(kill.survives_in)};
  }
  return table;
}

Table timing_table(std::span<const Entry> entries) {
  double fastest = std::numeric_limits<double>::infinity();
  for (const Entry& entry : entries) {
    if (entry.timing) fastest = std::min(fastest, entry.timing->median);
  }
  Table table{entries.empty() ? "" : fmt::format("One call of {}", entries.front().id),
              "",
              {"implementation", "median ms", "least ms", "calls", "tokens/s", "time/fastest",
               "error/limit"}};
  for (const Entry& entry : entries) {
    if (!entry.timing) continue;
    const auto& [median, least, calls, tokens] = *entry.timing;
    table.rows.push_back({{entry.impl},
                          {fmt::format("{:.4g}", 1e3 * median)},
                          {fmt::format("{:.4g}", 1e3 * least)},
                          {std::to_string(calls)},
                          {fmt::format("{:.0f}", tokens / median), Status::pass, fastest / median},
                          {fmt::format("{:.2f}", median / fastest)},
                          {ratio_text(entry.ratio.value_or(0))}});
  }
  return table;
}

std::vector<Table> tables(const Report& report) {
  std::vector<Table> all = {kill_totals(report), kill_table(report)};
  const auto end = report.entries.end();
  for (auto first = report.entries.begin(); report.command == "bench" && first != end;) {
    const auto next =
        std::find_if(first, end, [&](const Entry& each) { return each.id != first->id; });
    all.push_back(timing_table({first, next}));
    first = next;
  }
  std::erase_if(all, [](const Table& table) { return table.rows.empty(); });
  return all;
}

}  // namespace mambacheck
