#include <algorithm>

#include "cli/commands.hpp"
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

  const std::vector<KillRecord> kills = kill_matrix(chosen, options.selection);
  if (kills.empty()) throw InputError("no mutant matches these flags");
  bool lost = false;
  for (const KillRecord& kill : kills) {
    const auto& surviving = std::ranges::find(facts, kill.mutant, &MutantFacts::name)->surviving;
    lost = lost || (!kill.killer && std::ranges::count(surviving, kill.precision) == 0);
    if (kill.killer && options.verbose)
      display.print(render_outcome(kill.mutant + ": " + kill.killer->id(), kill.killer->outcome));
  }
  display.print(render_kills(facts, kills,
                             options.kills_only ? std::vector<CriterionRecord>()
                                                : try_usual_criteria(chosen, options.selection)));
  return lost ? Exit::failed : Exit::passed;
}

}  // namespace mambacheck
