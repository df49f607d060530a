#include "fuzz/fuzzer.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "core/hash.hpp"
#include "core/progress.hpp"
#include "fuzz/generators.hpp"

namespace mambacheck {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostFailures = 3;  // more of them mostly repeat the first ones' cause
constexpr std::chrono::seconds kTimeToShrink{20};

CaseRecord run(const PlannedCase& planned, Backend& backend, Oracle& oracle) {
  return {std::string(planned.property->name), planned.recipe,
          check(*planned.property, backend, planned.recipe, oracle)};
}

// Takes the first smaller case that fails too, until there is none.
CaseRecord shrink(rc::Shrinkable<PlannedCase> failing, CaseRecord record, Backend& backend) {
  const auto deadline = Clock::now() + kTimeToShrink;
  std::set<std::string> tried = {record.id()};
  for (auto smaller = failing.shrinks(); Clock::now() < deadline;) {
    const auto next = smaller.next();
    if (!next) break;
    const PlannedCase planned = next->value();
    if (!tried.insert(CaseRecord{std::string(planned.property->name), planned.recipe, {}}.id())
             .second)
      continue;
    Oracle oracle;
    CaseRecord candidate = run(planned, backend, oracle);
    if (candidate.outcome.verdict() != Verdict::fail) continue;
    record = std::move(candidate);
    failing = *next;
    smaller = failing.shrinks();
  }
  return record;
}

bool is_known(const FuzzResult& result, const CaseRecord& record) {
  return std::ranges::any_of(result.failures, [&](const FuzzFailure& known) {
    const CaseRecord& other = known.smallest;
    return other.property == record.property && other.recipe.profile == record.recipe.profile &&
           other.recipe.op == record.recipe.op;
  });
}

double margin(const CaseRecord& record) { return record.outcome.decisive()->worst().ratio; }

void count(CaseRecord record, const rc::Shrinkable<PlannedCase>& drawn, Backend& backend,
           FuzzResult& result) {
  const Verdict verdict = record.outcome.verdict();
  result.tally.add(verdict);
  if (verdict == Verdict::skipped) {
    ++result.skips[record.outcome.skipped];
  } else if (verdict != Verdict::fail) {
    if (!result.closest || margin(record) > margin(*result.closest))
      result.closest = std::move(record);
  } else if (!is_known(result, record)) {
    CaseRecord smallest = shrink(drawn, record, backend);
    if (!is_known(result, smallest)) result.failures.push_back({record.id(), std::move(smallest)});
  }
}

}  // namespace

std::vector<FuzzResult> fuzz(std::span<Backend* const> backends, const Selection& selection,
                             const FuzzLimits& limits) {
  const rc::Gen<PlannedCase> cases = any_case(selection);
  std::vector<FuzzResult> results(backends.size());
  const auto is_done = [](const FuzzResult& result) {
    return result.failures.size() >= kMostFailures;
  };

  constexpr Index kTicks = 1000;
  Progress progress("fuzzing", kTicks);
  const auto start = Clock::now();
  for (Index i = 0, ticks = 0; !std::ranges::all_of(results, is_done); ++i) {
    const double share =
        limits.cases ? static_cast<double>(i) / *limits.cases
                     : std::chrono::duration<double>(Clock::now() - start).count() / limits.seconds;
    if (share >= 1) break;
    progress.advance(static_cast<Index>(share * kTicks) - ticks);
    ticks = static_cast<Index>(share * kTicks);

    const rc::Shrinkable<PlannedCase> drawn =
        cases(rc::Random(combine(selection.seed, i)), rc::kNominalSize);
    const PlannedCase planned = drawn.value();
    Oracle oracle;
    for (std::size_t b = 0; b < backends.size(); ++b) {
      if (!is_done(results[b]))
        count(run(planned, *backends[b], oracle), drawn, *backends[b], results[b]);
    }
  }
  return results;
}

}  // namespace mambacheck
