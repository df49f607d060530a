#include "reports/kills.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

using Row = std::vector<std::string>;

// The property, and its check unless that is the usual one, element by element.
std::string killer_name(const CaseRecord& killer) {
  if (!killer.outcome.error.empty()) return killer.property + ":guard";
  const Finding& finding = *killer.outcome.decisive();
  return finding.scores.front().ratio > 1 ? killer.property
                                          : killer.property + ":" + finding.worst().check;
}

struct Cell {
  std::string killer;  // of the first target
  std::vector<std::string> survived;
};

}  // namespace

std::string render_kills(const std::vector<MutantFacts>& mutants,
                         const std::vector<KillRecord>& kills,
                         const std::vector<CriterionRecord>& criteria) {
  std::map<Precision, std::map<std::string, Cell>> cells;
  for (const KillRecord& kill : kills) {
    Cell& cell = cells[kill.precision][kill.mutant];
    if (!kill.killer)
      cell.survived.push_back(fmt::format("{} {}", kill.profile->name, name(kill.op)));
    if (kill.killer && cell.killer.empty()) cell.killer = killer_name(*kill.killer);
  }

  Row header;
  for (const auto& item : cells) header.emplace_back(name(item.first));
  std::vector<Row> rows = {{"mutant", "class"}};
  rows[0].insert(rows[0].end(), header.begin(), header.end());
  rows[0].emplace_back("models");
  std::string survivors;
  for (const MutantFacts& mutant : mutants) {
    Row row = {mutant.name, mutant.fault_class};
    for (const auto& [precision, by_mutant] : cells) {
      const auto cell = by_mutant.find(mutant.name);
      const bool survived = cell != by_mutant.end() && !cell->second.survived.empty();
      row.push_back(cell == by_mutant.end() ? "." : survived ? "SURVIVES" : cell->second.killer);
      if (!survived) continue;
      const bool known = std::ranges::count(mutant.surviving, precision) > 0;
      survivors += fmt::format("{} survives in {} ({}): {}\n", mutant.name, name(precision),
                               join(cell->second.survived), known ? mutant.reason : "NOT EXPECTED");
    }
    if (std::ranges::count(row, ".") == std::ssize(cells)) continue;
    row.push_back(mutant.report);
    rows.push_back(std::move(row));
  }

  std::vector<Row> totals = {{"killed (correct kernels failed)"}, {"mambacheck"}};
  totals[0].insert(totals[0].end(), header.begin(), header.end());
  for (const auto& [precision, by_mutant] : cells) {
    const auto killed = std::ranges::count_if(
        by_mutant, [](const auto& item) { return item.second.survived.empty(); });
    totals[1].push_back(fmt::format("{}/{}", killed, by_mutant.size()));
    for (const CriterionRecord& record : criteria) {
      if (record.precision != precision) continue;
      auto row =
          std::ranges::find(totals, record.criterion, [](const Row& each) { return each[0]; });
      if (row == totals.end()) row = totals.insert(row, Row{record.criterion});
      row->push_back(fmt::format("{}/{} ({}/{})", record.killed, by_mutant.size(),
                                 record.false_alarms, record.correct_kernels));
    }
  }
  return render_table(rows, "") + "A dot: the contract allows it, so it is no fault there.\n\n" +
         render_table(totals, "") + (survivors.empty() ? "" : "\n" + survivors);
}

}  // namespace mambacheck
