#include <algorithm>

#include "cli/reporter.hpp"
#include "core/choose.hpp"
#include "fuzz/kill_matrix.hpp"
#include "fuzz/usual_criteria.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {

Exit mutants_command(const Options& options, ProgressDisplay& display) {
  const auto all = mutants();
  std::vector<const Mutant*> chosen;
  for (const std::string& name : options.mutants) choose("mutant", name, all, &Mutant::name);
  std::vector<MutantFacts> facts;
  for (const Mutant& mutant : all) {
    if (!options.mutants.empty() && std::ranges::count(options.mutants, mutant.name) == 0) continue;
    chosen.push_back(&mutant);
    facts.push_back({std::string(mutant.name), std::string(mutant.fault_class),
                     std::string(mutant.report), mutant.surviving,
                     std::string(mutant.survival_reason)});
  }

  Reporter reporter(options.report, start_report("mutants", options.selection.seed));
  const std::vector<KillRecord> kills = kill_matrix(chosen, options.selection);
  if (kills.empty()) throw InputError("no mutant matches these flags");
  for (const KillRecord& kill : kills) {
    if (kill.killer && options.verbose)
      display.print(render_outcome(kill.mutant + ": " + kill.killer->id(), kill.killer->outcome));
  }
  std::vector<CriterionRecord> criteria;
  if (!options.kills_only) criteria = try_usual_criteria(chosen, options.selection);
  add_kills(reporter.report(), facts, kills, criteria);
  display.print(render_kills(reporter.report()));
  return reporter.finish(display);
}

}  // namespace mambacheck
