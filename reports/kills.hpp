// What caught each mutant.
#pragma once

#include <optional>

#include "reports/record.hpp"

namespace mambacheck {

struct Report;

// One mutant, in one of its targets and one precision.
struct KillRecord {
  std::string mutant;
  const Profile* profile;
  Op op;
  Precision precision;
  std::optional<CaseRecord> killer = {};  // the first case that failed
};

struct CriterionRecord {
  std::string criterion;
  Precision precision;
  Index killed = 0, false_alarms = 0, correct_kernels = 0;
};

struct MutantFacts {
  std::string name, fault_class, report;
  std::vector<Precision> surviving;  // where that is known, and why
  std::string reason;
};

// An entry for each mutant and precision. It passes if the mutant is killed in all its targets.
void add_kills(Report& report, const std::vector<MutantFacts>& mutants,
               const std::vector<KillRecord>& kills, const std::vector<CriterionRecord>& criteria);

}  // namespace mambacheck
