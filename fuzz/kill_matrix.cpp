#include "fuzz/kill_matrix.hpp"

#include <algorithm>
#include <list>

#include "backends/execute.hpp"
#include "core/parallel.hpp"
#include "core/progress.hpp"

namespace mambacheck {
namespace {

struct Victim {
  const Mutant& mutant;
  std::unique_ptr<Backend> backend;
  KillRecord record;
};

// The cases are the outer loop, so that all mutants share each one's reference and budget.
std::vector<KillRecord> hunt(const std::vector<const Mutant*>& chosen,
                             const std::vector<PlannedCase>& cases) {
  const Recipe& first = cases.front().recipe;
  std::list<Victim> victims;
  for (const Mutant* mutant : chosen) {
    if (!mutant->is_fault_in({first.profile->name, first.op}, first.precision)) continue;
    victims.push_back({*mutant,
                       mutant->backend(),
                       {std::string(mutant->name), first.profile, first.op, first.precision}});
  }
  for (const bool own : {true, false}) {
    for (const auto& [property, recipe] : cases) {
      Oracle oracle;
      for (Victim& victim : victims) {
        if (victim.record.killer || (victim.mutant.property == property->name) != own) continue;
        Outcome outcome = check(*property, *victim.backend, recipe, oracle);
        if (outcome.verdict() == Verdict::fail)
          victim.record.killer = {std::string(property->name), recipe, std::move(outcome)};
      }
    }
  }
  std::vector<KillRecord> records;
  for (Victim& victim : victims) records.push_back(std::move(victim.record));
  return records;
}

bool is_within_limits(const Tensors& results, const reference::Expectation& expectation) {
  for (const reference::ExpectedTensor& expected : expectation.tensors) {
    if (!results.contains(expected.spec.name)) continue;
    const Tensor& got = results.at(expected.spec.name);
    const reference::Limits limits(expected, expectation.contract, got.type());
    for (Index i = 0, size = got.size(); i < size; ++i) {
      if (!(std::abs(limits.error(i, got.at(i))) <= limits.allowed(i))) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<KillRecord> kill_matrix(const std::vector<const Mutant*>& chosen, Selection selection) {
  // A mutant's paths are all the same code.
  if (selection.paths.empty()) selection.paths = {MC_PARALLEL, MC_STEP};
  std::map<std::tuple<const Profile*, Op, Precision>, std::vector<PlannedCase>> by_target;
  for (const PlannedCase& planned : plan(selection))
    by_target[{planned.recipe.profile, planned.recipe.op, planned.recipe.precision}].push_back(
        planned);

  std::vector<std::vector<PlannedCase>> lists;
  for (auto& item : by_target) {
    // Small cases first, and steps last: most mutants then die cheaply.
    std::ranges::stable_sort(item.second, {}, [](const PlannedCase& planned) {
      const Sizes& s = planned.recipe.sizes;
      return std::pair(planned.recipe.path == MC_STEP, s.b * s.T * s.H * s.R * s.N * s.P > 100'000);
    });
    lists.push_back(std::move(item.second));
  }

  std::vector<std::vector<KillRecord>> found(lists.size());
  Progress progress("mutants", std::ssize(lists));
  parallel_for(std::ssize(lists), [&](Index i) {
    found[i] = hunt(chosen, lists[i]);
    progress.advance();
  });
  std::vector<KillRecord> records;
  for (const auto& part : found) records.insert(records.end(), part.begin(), part.end());
  return records;
}

bool file_catches(const Case& problem, const reference::Expectation& expectation,
                  const Mutant& mutant) {
  if (!mutant.fits_a_file ||
      !mutant.is_fault_in({problem.profile->name, problem.op}, problem.precision))
    return false;
  try {
    return !is_within_limits(execute(*mutant.backend(), problem, MC_PARALLEL).results, expectation);
  } catch (const Declined&) {
    return false;  // it is a mutant of the other pass
  }
}

std::vector<std::string> faults_caught(const Case& problem,
                                       const reference::Expectation& expectation) {
  const auto all = mutants();
  std::vector<char> caught(all.size());
  parallel_for(std::ssize(all),
               [&](Index i) { caught[i] = file_catches(problem, expectation, all[i]) ? 1 : 0; });
  std::vector<std::string> names;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (caught[i] != 0) names.emplace_back(all[i].name);
  }
  return names;
}

}  // namespace mambacheck
