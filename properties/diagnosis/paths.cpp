#include "properties/diagnosis/paths.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backends/calls.hpp"
#include "properties/adapt.hpp"
#include "properties/diagnosis/diagnose.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "reports/diagnosed.hpp"

namespace mambacheck {
namespace {

// Several sequences for their first tokens, a chunk edge, groups, and sizes that all differ.
constexpr std::string_view kSuitedSizes = "b4,T70,H4,G2,N12,P6,S3,d20,gate,skip";
constexpr Index kResumeAt = 21;

class PathDiagnoser {
 public:
  PathDiagnoser(Backend& backend, Oracle& oracle) : backend_(backend), oracle_(oracle) {}

  // A fresh case shows the most, since its first tokens have no past. The others add to that.
  std::optional<Diagnosis> explain(const CaseRecord& failed) {
    Recipe fresh = failed.recipe;
    fresh.regime = "typical";
    fresh.calls.clear();
    fresh.sizes = parse_sizes(kSuitedSizes);
    fresh.sizes.R = failed.recipe.sizes.mimo || fresh.profile->name == "mamba3-dense" ? 2 : 1;
    fresh.sizes.output_norm = failed.recipe.sizes.output_norm;
    fresh.sizes = fresh.profile->fit(fresh.op, fresh.sizes);
    if (!is_supported(backend_, fresh)) {  // many ports have one group, and an inner width of 2d
      fresh.sizes.G = 1, fresh.sizes.d = 0;
      fresh.sizes = fresh.profile->fit(fresh.op, fresh.sizes);
    }
    if (!is_supported(backend_, fresh)) {
      fresh.sizes = failed.recipe.sizes;
      fresh.sizes.resumed = false, fresh.sizes.members = 0;
    }
    Recipe resumed = fresh;
    resumed.sizes.resumed = true;
    Recipe cut = fresh;
    cut.calls = fmt::format("{}{}", name(cut.path), kResumeAt);

    std::optional<Diagnosis> found;
    for (const Recipe& recipe : {fresh, resumed, cut}) {
      std::optional<Diagnosis> next = diagnose(recipe);
      if (next &&
          (!found || !next->matches || next->differences.size() > found->differences.size()))
        found = std::move(next);
      if (found && !found->matches) break;
    }
    return found || failed.property != "reference" ? found : diagnose(failed.recipe);
  }

 private:
  // Nothing, if the case passes or cannot be run. The check has already reported any error.
  std::optional<Diagnosis> diagnose(const Recipe& recipe) {
    const Case problem = generate(recipe);
    auto [schedule, placement] = parse_calls(recipe.calls);
    schedule.push_back({recipe.path, problem.sizes.T});
    std::optional<Execution> done;
    try {
      done = execute(backend_, problem, schedule, placement);
    } catch (const Declined&) {
    } catch (const BackendFailure&) {
    }
    if (!done) return {};
    const reference::Expectation& expectation = oracle_.expect(problem, done->contract);
    if (Outcome{.findings = judge(expectation, done->results)}.verdict() != Verdict::fail)
      return {};

    // A search in vain is the slowest, and would be as vain on another path that is wrong alike.
    const auto alike = std::ranges::find_if(unexplained_, [&](const Unexplained& known) {
      return known.inputs == checksum(problem.inputs) && known.profile == problem.profile &&
             Outcome{.findings = compare_runs(expectation, done->results, known.results, "")}
                     .verdict() != Verdict::fail;
    });
    Diagnosis found = alike != unexplained_.end()
                          ? alike->diagnosis
                          : diagnoser_.diagnose(problem, expectation, done->results);
    if (!found.matches)
      unexplained_.push_back({problem.profile, checksum(problem.inputs), done->results, found});
    found.case_id = "reference/" + id(recipe);
    return found;
  }

  struct Unexplained {
    const Profile* profile;
    std::uint64_t inputs;
    Tensors results;
    Diagnosis diagnosis;
  };

  Backend& backend_;
  Oracle& oracle_;
  Diagnoser diagnoser_;
  std::vector<Unexplained> unexplained_;
};

auto preference(const CaseRecord& record) {
  return diagnosis_rank(record.property, record.recipe.precision);
}

}  // namespace

void diagnose_paths(Backend& backend, std::span<CaseRecord> records, Oracle& oracle) {
  std::map<std::tuple<const Profile*, Op, bool, Path>, CaseRecord*> chosen;
  for (CaseRecord& record : records) {
    const Recipe& recipe = record.recipe;
    const Outcome& outcome = record.outcome;
    if (outcome.verdict() != Verdict::fail || !outcome.error.empty() || recipe.sizes.gradients)
      continue;
    CaseRecord*& best = chosen[{recipe.profile, recipe.op, recipe.sizes.mimo, recipe.path}];
    if (best == nullptr || preference(record) < preference(*best)) best = &record;
  }
  Progress progress("paths", std::ssize(chosen));
  PathDiagnoser diagnoser(backend, oracle);
  for (const auto& [key, record] : chosen) {
    record->outcome.diagnosis = diagnoser.explain(*record);
    progress.advance();
  }
}

}  // namespace mambacheck
