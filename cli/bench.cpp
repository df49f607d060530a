#include <algorithm>

#include "backends/execute.hpp"
#include "backends/timed.hpp"
#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "properties/adapt.hpp"
#include "properties/generate.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

// The smallest published model of each kind.
Sizes model_sizes(const Profile& profile, Op op, Path path) {
  Sizes sizes = parse_sizes(profile.has(kDiagonalDecay) ? "H24,N16,P64,d768,r48,gate,skip"
                                                        : "H24,N128,P64,S32,d768,gate,skip,shared");
  sizes.T = op == MC_SCAN ? 2048 : 256;
  sizes.resumed = path == MC_STEP;
  return sizes;
}

std::vector<Recipe> recipes_of(const Selection& s, const std::string& size_words) {
  std::vector<Recipe> recipes;
  for (const Profile* profile : or_else(s.profiles, {&parse_profile("mamba3")})) {
    for (const Op op : or_else(s.ops, {MC_SCAN})) {
      for (const Precision precision : or_else(s.precisions, {MC_F32})) {
        for (const Path path : or_else(s.paths, {MC_PARALLEL, MC_STEP})) {
          Sizes sizes = model_sizes(*profile, op, path);
          if (!size_words.empty())
            sizes = blaming("--sizes", [&] { return parse_sizes(size_words, sizes); });
          if (path == MC_STEP) sizes.T = 1, sizes.members = 0;
          sizes = profile->fit(op, sizes);
          validate(*profile, op, sizes);
          recipes.push_back({profile, op, path, precision, sizes, "typical", s.seed});
        }
      }
    }
  }
  return recipes;
}

Index count_takers(const std::vector<Backend*>& backends, const Recipe& recipe) {
  return std::ranges::count_if(backends,
                               [&](Backend* each) { return is_supported(*each, recipe); });
}

// The model's gate and skip are left out if more implementations then take the case, unless the
// user asked for them.
Recipe most_widely_taken(const Recipe& usual, const Sizes& asked,
                         const std::vector<Backend*>& backends) {
  Recipe best = usual;
  Index most = count_takers(backends, usual);
  for (const auto& [gate, skip] : {std::pair(false, true), {true, false}, {false, false}}) {
    if (most == std::ssize(backends)) break;
    Recipe plainer = usual;
    plainer.sizes.gate = gate || asked.gate;
    plainer.sizes.skip = skip || asked.skip || asked.channel_skip;
    plainer.sizes = usual.profile->fit(usual.op, plainer.sizes);
    if (const Index takers = count_takers(backends, plainer); takers > most)
      best = plainer, most = takers;
  }
  return best;
}

// They take turns, so that a drift in the machine's speed meets them all alike.
std::map<Backend*, Timing> race(const std::vector<Backend*>& entrants, const Recipe& recipe,
                                double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr int kLeastRounds = 5;
  if (entrants.empty()) return {};
  const Case problem = generate(recipe);
  std::map<Backend*, std::vector<double>> times;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  for (int round = 0; round < kLeastRounds || Clock::now() < end; ++round) {
    for (Backend* entrant : entrants) {
      execute(*entrant, problem, recipe.path);
      times[entrant].push_back(
          std::chrono::duration<double>(dynamic_cast<Timed&>(*entrant).last_call()).count());
    }
  }
  std::map<Backend*, Timing> timings;
  for (auto& [entrant, all] : times) {
    std::ranges::sort(all);
    timings[entrant] = {all[all.size() / 2], all.front(), std::ssize(all),
                        recipe.sizes.b * recipe.sizes.T};
  }
  return timings;
}

// Judges each implementation on the case, and times those that pass.
std::vector<Entry> contest(const Implementations& implementations, const Recipe& recipe,
                           double seconds, ProgressDisplay& display) {
  const PlannedCase planned{&parse_property(recipe.sizes.gradients ? "gradients" : "reference"),
                            recipe};
  display.print(case_id(planned) + "\n");
  const std::vector<Backend*>& backends = implementations.backends;
  std::vector<CaseRecord> records;
  std::vector<Backend*> entrants;
  Oracle oracle;
  for (std::size_t i = 0; i < backends.size(); ++i) {
    const Outcome& outcome = records.emplace_back(run_case(planned, *backends[i], oracle)).outcome;
    if (outcome.verdict() == Verdict::pass) {
      entrants.push_back(backends[i]);
    } else {
      display.print(render_outcome(implementations.names[i] + ", so it is not timed", outcome));
    }
  }
  const std::map<Backend*, Timing> timings = race(entrants, recipe, seconds);
  std::vector<Entry> entries;
  for (std::size_t i = 0; i < backends.size(); ++i) {
    const auto timed = timings.find(backends[i]);
    entries.push_back(make_entry(
        records[i].id(), labels_of(implementations.names[i], *backends[i], records[i]),
        records[i].outcome, timed != timings.end() ? std::optional(timed->second) : std::nullopt));
  }
  if (!entrants.empty()) display.print(render_table(timing_table(entries), "  "));
  return entries;
}

}  // namespace

Exit bench_command(const Options& options, ProgressDisplay& display) {
  Reporter reporter(options.report, start_report("bench", options.selection.seed));
  const Implementations implementations(options, reporter);
  for (std::size_t i = 0; i < implementations.backends.size(); ++i) {
    if (dynamic_cast<Timed*>(implementations.backends[i]) == nullptr)
      throw InputError("{}: only real kernels are timed", implementations.names[i]);
  }

  for (const Recipe& usual : recipes_of(implementations.selection, options.size_words)) {
    const Sizes asked = options.size_words.empty() ? Sizes{} : parse_sizes(options.size_words);
    const Recipe recipe = most_widely_taken(usual, asked, implementations.backends);
    std::ranges::move(contest(implementations, recipe, options.bench_seconds, display),
                      std::back_inserter(reporter.report().entries));
    display.print("\n");
  }
  display.print(implementations.unavailable);
  return reporter.finish(display);
}

}  // namespace mambacheck
