#include "fuzz/fuzzer.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "core/hash.hpp"
#include "core/progress.hpp"
#include "fuzz/generators.hpp"
#include "fuzz/shrinking.hpp"
#include "properties/adapt.hpp"

namespace mambacheck {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostFailures = 3;  // more of them mostly repeat the first ones' cause
constexpr int kFittingTries = 2;
constexpr std::chrono::seconds kTimeToShrink{20};

double margin(const CaseRecord& record) { return record.outcome.decisive()->worst().ratio; }

// The search on one backend.
class Search {
 public:
  Search(Backend& backend, const FuzzLimits& limits) : backend_(backend), limits_(limits) {}

  [[nodiscard]] bool is_done() const { return result.failures.size() >= kMostFailures; }

  void try_case(const PlannedCase& planned, Oracle& oracle) {
    CaseRecord record = run(planned, oracle);
    const Verdict verdict = record.outcome.verdict();
    result.tally.add(verdict);
    if (verdict == Verdict::skipped) {
      ++result.skips[record.outcome.skipped];
    } else if (verdict != Verdict::fail) {
      if (!result.closest || margin(record) > margin(*result.closest))
        result.closest = std::move(record);
    } else if (limits_.is_expected(record.id())) {
      result.expected.push_back(std::move(record));
    } else if (!is_known(record)) {
      result.failures.push_back({record.id(), shrink(record)});
    }
  }

  FuzzResult result;

 private:
  // A kernel for a few fixed sizes would decline every random case, so those are fitted to it.
  CaseRecord run(const PlannedCase& planned, Oracle& oracle) {
    const Recipe& r = planned.recipe;
    CaseRecord record = run_case(planned, backend_, oracle);
    int& tries_left =
        fittings_left_
            .try_emplace({r.profile, r.op, r.path, r.precision, planned.property}, kFittingTries)
            .first->second;
    if (record.outcome.verdict() != Verdict::skipped) tries_left = 0;
    if (tries_left == 0) return record;
    const std::vector<CaseRecord> fitted = run_adapted({&record, 1}, backend_, oracle);
    tries_left = fitted.empty() ? tries_left - 1 : kFittingTries;
    return fitted.empty() ? record : fitted.front();
  }

  // Takes the first simpler case that fails too, until there is none.
  CaseRecord shrink(CaseRecord record) {
    const auto deadline = Clock::now() + kTimeToShrink;
    std::set<std::string> tried = {record.id()};
    const auto fails = [&](const PlannedCase& planned) {
      if (Clock::now() > deadline || !tried.insert(case_id(planned)).second) return false;
      if (limits_.is_expected(case_id(planned))) return false;
      Oracle oracle;
      Outcome outcome = check(*planned.property, backend_, planned.recipe, oracle);
      if (outcome.verdict() != Verdict::fail) return false;
      record = {record.property, planned.recipe, std::move(outcome)};
      return true;
    };
    rc::shrinkable::findLocalMin(shrinkable({&parse_property(record.property), record.recipe}),
                                 fails);
    Oracle oracle;
    if (check(parse_property(record.property), backend_, record.recipe, oracle).verdict() !=
        Verdict::fail)
      record.outcome.notes.emplace_back(
          "it did not fail again, so it depends on earlier calls or on chance, and may not replay");
    return record;
  }

  [[nodiscard]] bool is_known(const CaseRecord& record) const {
    return std::ranges::any_of(result.failures, [&](const FuzzFailure& known) {
      const CaseRecord& other = known.smallest;
      return other.property == record.property && other.recipe.profile == record.recipe.profile &&
             other.recipe.op == record.recipe.op;
    });
  }

  Backend& backend_;
  const FuzzLimits& limits_;
  std::map<std::tuple<const Profile*, Op, Path, Precision, const Property*>, int> fittings_left_;
};

}  // namespace

std::vector<FuzzResult> fuzz(std::span<Backend* const> backends, const Selection& selection,
                             const FuzzLimits& limits) {
  const rc::Gen<PlannedCase> cases = any_case(selection);
  std::vector<Search> searches;
  searches.reserve(backends.size());
  for (Backend* backend : backends) searches.emplace_back(*backend, limits);

  constexpr Index kTicks = 1000;
  Progress progress("fuzzing", kTicks);
  const auto start = Clock::now();
  for (Index i = 0, ticks = 0; !std::ranges::all_of(searches, &Search::is_done); ++i) {
    const double share =
        limits.cases ? static_cast<double>(i) / *limits.cases
                     : std::chrono::duration<double>(Clock::now() - start).count() / limits.seconds;
    if (!(share < 1)) break;
    progress.advance(static_cast<Index>(share * kTicks) - ticks);
    ticks = static_cast<Index>(share * kTicks);

    const PlannedCase planned =
        cases(rc::Random(combine(selection.seed, i)), rc::kNominalSize).value();
    Oracle oracle;
    for (Search& search : searches) {
      if (!search.is_done()) search.try_case(planned, oracle);
    }
  }
  std::vector<FuzzResult> results(searches.size());
  std::ranges::transform(searches, results.begin(), &Search::result);
  return results;
}

}  // namespace mambacheck
