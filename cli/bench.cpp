#include <algorithm>

#include "backends/execute.hpp"
#include "backends/timed.hpp"
#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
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

struct Entrant {
  std::string name;
  Backend* backend;
  double error;                      // over its limit
  std::vector<double> seconds = {};  // in ascending order, once the race is over

  [[nodiscard]] double median() const { return seconds[seconds.size() / 2]; }
};

// They take turns, so that a drift in the machine's speed meets them all alike.
void race(std::vector<Entrant>& entrants, const Case& problem, Path path, double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr int kLeastRounds = 5;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  for (int round = 0; round < kLeastRounds || Clock::now() < end; ++round) {
    for (Entrant& entrant : entrants) {
      execute(*entrant.backend, problem, path);
      entrant.seconds.push_back(
          std::chrono::duration<double>(dynamic_cast<Timed&>(*entrant.backend).last_call())
              .count());
    }
  }
  for (Entrant& entrant : entrants) std::ranges::sort(entrant.seconds);
}

std::string standings(const std::vector<Entrant>& entrants, const Sizes& sizes) {
  const double fastest = std::ranges::min_element(entrants, {}, &Entrant::median)->median();
  std::vector<std::vector<std::string>> rows = {{"implementation", "median ms", "least ms", "calls",
                                                 "tokens/s", "time/fastest", "error/limit"}};
  for (const Entrant& e : entrants) {
    rows.push_back({e.name, fmt::format("{:.4g}", 1e3 * e.median()),
                    fmt::format("{:.4g}", 1e3 * e.seconds.front()),
                    std::to_string(e.seconds.size()),
                    fmt::format("{:.0f}", sizes.b * sizes.T / e.median()),
                    fmt::format("{:.2f}", e.median() / fastest), fmt::format("{:.2f}", e.error)});
  }
  return render_table(rows, "  ");
}

}  // namespace

Exit bench_command(const Options& options, ProgressDisplay& display) {
  Reporter unreported({}, {});
  const Implementations implementations(options, unreported);
  for (std::size_t i = 0; i < implementations.backends.size(); ++i) {
    if (dynamic_cast<Timed*>(implementations.backends[i]) == nullptr)
      throw InputError("{}: only real kernels are timed", implementations.names[i]);
  }

  Tally tally = implementations.tally;
  for (const Recipe& recipe : recipes_of(implementations.selection, options.size_words)) {
    display.print(id(recipe) + "\n");
    const Property& property = parse_property(recipe.sizes.gradients ? "gradients" : "reference");
    std::vector<Entrant> entrants;
    Oracle oracle;
    for (std::size_t i = 0; i < implementations.backends.size(); ++i) {
      const std::string& name = implementations.names[i];
      const Outcome outcome = check(property, *implementations.backends[i], recipe, oracle);
      tally.add(outcome.verdict());
      if (outcome.verdict() == Verdict::pass) {
        entrants.push_back({name, implementations.backends[i], outcome.decisive()->worst().ratio});
      } else {
        display.print(render_outcome(name + ", so it is not timed", outcome));
      }
    }
    if (!entrants.empty()) {
      race(entrants, generate(recipe), recipe.path, options.bench_seconds);
      display.print(standings(entrants, recipe.sizes));
    }
    display.print("\n");
  }
  display.print(implementations.unavailable + render_tally(tally));
  return exit_status(tally);
}

}  // namespace mambacheck
