// Streaming equivalence. Any cut into prefills and steps gives the outputs and final state of one
// call. Both could be wrong alike, so each is held to the reference too.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

// Pieces of awkward lengths, whose paths take turns.
Schedule cuts(Path first, Path second, Index tokens, const Random& random) {
  constexpr std::array<Index, 7> kLengths = {1, 2, 3, 17, 63, 64, 65};
  Schedule schedule;
  for (Index done = 0, i = 0; done < tokens || schedule.size() < 2; ++i) {
    const Index length =
        std::min(kLengths.at(random[i].below(kLengths.size())), std::max<Index>(tokens / 2, 1));
    schedule.push_back({i % 2 == 0 ? first : second, length});
    done += length;
  }
  return schedule;
}

std::vector<Schedule> schedules(const Recipe& recipe) {
  const Random random = Random(recipe.seed)["cuts"];
  std::vector<Schedule> all;
  for (const Path other : kPaths) {
    // Steps alone are what the step path always runs, so here they alternate with prefills.
    const bool wanted =
        recipe.path == MC_STEP ? other != MC_STEP : other == recipe.path || other == MC_STEP;
    if (wanted) all.push_back(cuts(recipe.path, other, recipe.sizes.T, random[other]));
  }
  return all;
}

// For an implementation that only steps after a prefill, or takes only whole chunks.
std::vector<Schedule> plain_schedules(const Recipe& recipe) {
  if (recipe.path == MC_STEP) return {};
  const Piece first = {recipe.path, std::max<Index>(recipe.sizes.T / 3, 1)};
  return {{first, {recipe.path, 0}}, {first, {MC_STEP, 0}}};
}

Outcome streaming(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = generate(recipe);
  const Execution whole = execute(backend, problem, recipe.path);
  Outcome outcome;
  std::string refusal;
  const auto compare_with = [&](const Schedule& schedule) {
    try {
      const auto [results, contract] = execute(backend, problem, schedule);
      const Contract both = loosest(contract, whole.contract);
      const auto& expectation = oracle.expect(problem, both);
      const std::string cut = "cut as " + to_string(schedule);
      std::vector<Finding> against_truth = judge(expectation, results);
      const std::vector<Finding> against_whole =
          compare_runs(expectation, results, whole.results, "difference");
      const bool differ = std::ranges::count(against_whole, Verdict::fail, &Finding::verdict) > 0;
      if (differ) outcome.add(against_whole, cut + ", the results differ from those of one call");
      outcome.add(against_truth,
                  cut + ", the results are near those of one call, but differ from the reference");
      outcome.contract = changed_terms(both);
    } catch (const Declined& declined) {
      refusal = declined.what();
    }
  };
  std::ranges::for_each(schedules(recipe), compare_with);
  if (!refusal.empty()) std::ranges::for_each(plain_schedules(recipe), compare_with);
  if (!refusal.empty() && outcome.findings.empty()) throw Declined(refusal);
  if (!refusal.empty()) outcome.notes.push_back("one way of cutting was declined: " + refusal);
  return outcome;
}

}  // namespace

Property streaming_property() {
  return {"streaming", streaming,
          sketches_for({{kRotation,
                         {
                             {MC_SCAN, "b2,T150,H2,N12,P6,S4,gate,skip", "slow_decay"},
                             {MC_SCAN, "T140,H2,N8,P5,S2,R2,resumed,n3", "slow_decay"},
                             {MC_SCAN, "T135,N64,P64,S16,gate", "slow_decay"},
                             {MC_LAYER, "T80,H2,N8,P4,S2,R2,d8,skip", "slow_decay"},
                         }},
                        {kFixedRates,
                         {
                             {MC_SCAN, "b2,T150,H2,N8,P3,gate,skip,chanskip", "slow_decay"},
                             {MC_SCAN, "T140,H4,G2,N8,P2,resumed,n3", "slow_decay"},
                             {MC_LAYER, "T80,H4,G2,N8,P3,d8,skip", "slow_decay"},
                             // Every piece is shorter than the convolution.
                             {MC_LAYER, "b2,T5,H2,N4,P4,d8,K4,skip", "slow_decay"},
                             {MC_LAYER, "T4,H2,N4,P4,d8,K6,skip,resumed", "slow_decay"},
                         }}})};
}

}  // namespace mambacheck
