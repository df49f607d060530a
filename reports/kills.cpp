#include "reports/kills.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/json.hpp"

namespace mambacheck {
namespace {

// The property, and its check unless that is the usual one, element by element.
std::string killer_name(const CaseRecord& killer) {
  if (!killer.outcome.error.empty()) return killer.property + ":guard";
  const Finding& finding = *killer.outcome.decisive();
  return finding.scores.front().ratio > 1 ? killer.property
                                          : killer.property + ":" + finding.worst().check;
}

}  // namespace

void add_kills(Report& report, const std::vector<MutantFacts>& mutants,
               const std::vector<KillRecord>& kills, const std::vector<CriterionRecord>& criteria) {
  for (const MutantFacts& mutant : mutants) {
    std::map<Precision, Kill> fates;
    for (const KillRecord& record : kills) {
      if (record.mutant != mutant.name) continue;
      Kill& kill = fates
                       .try_emplace(record.precision,
                                    Kill{mutant.name, mutant.fault_class, mutant.report, "", ""})
                       .first->second;
      if (!record.killer) {
        kill.survives_in.push_back(fmt::format("{} {}", record.profile->name, name(record.op)));
      } else if (kill.killer.empty()) {
        kill.killer = killer_name(*record.killer);
        kill.case_id = record.killer->id();
      }
    }
    for (const auto& [precision, kill] : fates) {
      const bool expected = std::ranges::count(mutant.surviving, precision) > 0;
      report.entries.push_back(
          make_entry(kill, std::string(name(precision)), expected ? mutant.reason : ""));
    }
  }
  for (const CriterionRecord& each : criteria) {
    report.criteria.push_back({each.criterion, std::string(name(each.precision)), each.killed,
                               each.false_alarms, each.correct_kernels});
  }
}

}  // namespace mambacheck
