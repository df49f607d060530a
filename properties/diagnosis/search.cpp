#include "properties/diagnosis/search.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace mambacheck::diagnosis {
namespace {

// Work is counted in sketch_cost()'s units and not by the clock, so that a diagnosis repeats.
struct Level {
  Index tokens;
  double sketch_cost;  // that the number of sequences is chosen for
  double budget;
};
constexpr std::array<Level, 3> kLevels = {{{1, 60, 2e5}, {4, 120, 1.5e5}, {32, 800, 1e5}}};
constexpr Index kMostSequences = 8;
constexpr double kSecondEffort = 2;
constexpr Index kLeastExpansions = 12;  // however large the case
constexpr Index kPatience = 4;          // expansions without gain, once a probe fits
constexpr std::size_t kSeeds = 4;

constexpr double kPrior = 0.04;  // the loss that one more difference must gain, to be tried first
constexpr double kFarOff = -7;   // a loss that no precision explains: an error of 4%
constexpr double kHarm = 1.5;    // a loss on a shorter probe that rules a move out
// A choice is not worth expanding if another was whose results are this much closer to its own than
// the subject's are. Otherwise, near copies of a dead end would take up all the budget.
constexpr double kSameAs = 3;

double cost_of(const Probe& probe) {
  const Sizes& sizes = probe.subject().problem.sizes;
  return 10 + sizes.b * sketch_cost(sizes, sizes.T);
}

}  // namespace

Search::Search(const Subject& whole, const Variants& variants, const Contract& contract)
    : whole_(whole),
      variants_(variants),
      contract_(contract),
      conventions_(variants.conventions(whole)),
      own_(own_choice(conventions_)) {
  for (const Level& level : kLevels) {
    Index tokens = std::min(level.tokens, whole.longest());
    if (sketch_cost(whole.problem.sizes, tokens) > 4 * level.sketch_cost)
      tokens = std::min(tokens, (level.tokens + 1) / 2);
    if (!probes_.empty() && tokens == probes_.back().subject().problem.sizes.T) break;
    const double sequences = level.sketch_cost / sketch_cost(whole.problem.sizes, tokens);
    probes_.emplace_back(whole.excerpt(std::clamp<Index>(sequences, 1, kMostSequences), tokens),
                         variants, contract);
  }
  first_probes_ = probes_.size();
}

std::vector<Move> Search::moves(const Choice& choice) const {
  std::vector<Move> all;
  for (const Convention& convention : conventions_) {
    // A fresh sequence has nothing to lose at its start.
    if (convention.at_edges && choice.edges.token == 0 && !whole_.problem.sizes.resumed) continue;
    for (const Option& option : convention.options) {
      if (option.value != choice.values[convention.slot])
        all.push_back({&convention, convention.with(choice, option)});
    }
  }
  return all;
}

// The number of differences. Among equals, the earlier options come first.
double Search::complexity(const Choice& choice) const {
  double sum = 0;
  for (const Convention& each : conventions_) {
    const auto option = std::ranges::find(each.options, choice.values[each.slot], &Option::value);
    if (option != each.options.begin())
      sum += (each.unusual ? 1.2 : 1) + 0.02 * (option - each.options.begin());
  }
  return sum;
}

std::vector<Move> Search::exchanges(const Choice& choice) const {
  std::vector<Move> all;
  for (const Convention& undone : conventions_) {
    if (!undone.differs(choice)) continue;
    for (const Move& move : moves(undone.with(choice, undone.options[0]))) {
      if (move.convention != &undone && move.convention->differs(move.choice))
        all.push_back({move.convention, move.choice, &undone});
    }
  }
  return all;
}

std::vector<Move> Search::double_moves(const Choice& choice) const {
  std::vector<Move> singles = moves(choice), all;
  std::erase_if(singles, [](const Move& move) { return move.convention->group.empty(); });
  for (const Move& first : singles) {
    for (const auto& [convention, second, undone] : singles) {
      if (convention <= first.convention || convention->group != first.convention->group) continue;
      all.push_back(first);
      all.back().choice.values[convention->slot] = second.values[convention->slot];
    }
  }
  return all;
}

std::vector<Move> Search::harmless(std::size_t level, const Choice& choice, std::vector<Move> all) {
  for (std::size_t i = 0;; ++i) {
    Probe& probe = probes_[i];
    std::vector<Choice> choices(all.size());
    std::ranges::transform(all, choices.begin(), &Move::choice);
    spent_ += probe.measure(choices) * cost_of(probe);
    if (i == level) return all;
    const double limit = probe.loss(choice) + kHarm;
    std::erase_if(all, [&](const Move& move) { return probe.loss(move.choice) > limit; });
  }
}

// The best few of the choices that it expands.
std::vector<Choice> Search::explore(std::size_t level, const std::vector<Choice>& seeds,
                                    double budget) {
  Probe& probe = probes_[level];
  std::multimap<double, Choice> open, expanded;
  std::set<Choice> seen;
  const auto add = [&](const Choice& choice) {
    if (seen.insert(choice).second)
      open.emplace(probe.promise(choice) + kPrior * complexity(choice), choice);
  };
  probe.measure(seeds);
  std::ranges::for_each(seeds, add);

  std::vector<reference::Fields<double>> known;
  // On this probe, from the first choice or the best so far.
  std::set<const Convention*> visible, at_first;
  const auto follow = [&](const Choice& from, std::vector<Move> all) {
    for (const Move& move : harmless(level, from, std::move(all))) {
      const bool shows = std::abs(probe.loss(move.choice) - probe.loss(from)) > 1e-9;
      if (shows) visible.insert(move.convention);
      if (shows || complexity(move.choice) < complexity(from)) add(move.choice);
    }
  };
  const auto those_visible = [&](std::vector<Move> all) {
    std::erase_if(all, [&](const Move& move) { return !visible.contains(move.convention); });
    return all;
  };

  const double end = spent_ + budget;
  for (Index idle = 0; !open.empty();) {
    const auto [score, choice] = *open.begin();
    const bool best = expanded.empty() || score < expanded.begin()->first;
    if (!best && idle == 0) {  // a dead end, which only two changes at once may leave
      const Choice& leader = expanded.begin()->second;
      ++idle;
      if (probe.fits(leader)) continue;
      const double before = spent_;
      follow(leader, those_visible(double_moves(leader)));
      if (level == 0) follow(own_, those_visible(double_moves(own_)));
      spent_ = before + (spent_ - before) / 4;  // or they would starve the single moves
      if (open.begin()->first >= expanded.begin()->first)
        follow(leader, those_visible(exchanges(leader)));
      continue;
    }
    open.erase(open.begin());
    if (!best && spent_ > end && std::ssize(expanded) >= kLeastExpansions) break;
    reference::Fields<double> results = probe.results(choice);
    spent_ += cost_of(probe);
    const auto same = [&, limit = probe.loss(choice) - kSameAs](const auto& other) {
      return probe.distance(results, other).plain < limit;
    };
    if (!best && std::ranges::any_of(known, same)) continue;
    idle = best ? 0 : idle + 1;
    if (idle > kPatience && probe.fits(expanded.begin()->second)) break;
    expanded.emplace(score, choice);
    known.push_back(std::move(results));
    if (best) visible = at_first;
    follow(choice, best ? moves(choice) : those_visible(moves(choice)));
    if (expanded.size() == 1) at_first = visible;
  }
  std::vector<Choice> found;
  for (const auto& item : expanded) {
    if (found.size() < kSeeds) found.push_back(item.second);
  }
  return found;
}

// Keeps a difference only if it gains more than chance would.
Choice Search::polish(std::size_t level, Choice choice) {
  Probe& probe = probes_[level];
  const auto score = [&](const Choice& each) {
    return probe.loss(each) + probe.significance() * complexity(each);
  };
  const auto improve = [&](std::vector<Move> all) {
    const Choice before = choice;
    for (const Move& move : harmless(level, before, std::move(all))) {
      if (score(move.choice) < score(choice)) choice = move.choice;
    }
    return choice != before;
  };
  while (improve(moves(choice)) || improve(exchanges(choice))) {
  }
  return choice;
}

Choice Search::run(const std::vector<Choice>& hints) {
  std::vector<Choice> found;
  for (const double effort : {1.0, kSecondEffort}) {
    std::vector<Choice> starts = found;
    starts.push_back(own_);
    starts.insert(starts.end(), hints.begin(), hints.end());
    found.clear();
    for (std::size_t level = 0; level < first_probes_; ++level) {
      found.insert(found.end(), starts.begin(), starts.end());
      found = explore(level, found, effort * kLevels.at(level).budget);
      // Longer probes have more evidence, but the first token is far cheaper to search.
      if (level == 0 && effort > 1 && probes_[0].loss(found[0]) > kFarOff)
        found = explore(level, found, effort * kLevels.at(level).budget);
    }
    // A small error in size alone is seldom a convention.
    const Choice& best = found[0];
    Probe& longest = probes_[first_probes_ - 1];
    if (longest.loss(best) < kFarOff + 1 && longest.promise(best) < longest.loss(best) - 1) break;
    // What the first tokens cannot show is for refine_from().
    if (probes_[std::min<std::size_t>(1, first_probes_ - 1)].fits(best)) break;
  }
  return polish(first_probes_ - 1, found[0]);
}

Choice Search::refine_from(Index token, const Choice& choice) {
  using enum Edges::Repeat;
  // Long enough to see whether it happens again. Sequences that are too short drop out.
  const Index tokens = std::max(2 * token + 8, sample().problem.sizes.T);
  const double sequences = kLevels.back().sketch_cost / sketch_cost(whole_.problem.sizes, tokens);
  probes_.emplace_back(whole_.excerpt(std::clamp<Index>(sequences, 1, kMostSequences), tokens),
                       variants_, contract_);
  Probe& probe = probes_.back();

  // An error may take a token or two to pass its limit. And what was fitted without the edge may
  // only have stood in for it.
  std::vector<Choice> tries = {choice};
  for (const Choice& start : {choice, supported_part(choice)}) {
    for (const Convention& convention : conventions_) {
      for (std::size_t i = 1; convention.at_edges && i < convention.options.size(); ++i) {
        Choice next = convention.with(start, convention.options[i]);
        for (Index at = token; at > std::max<Index>(token - 3, 0); --at) {
          next.edges = {at, once};
          tries.push_back(next);
        }
      }
    }
  }
  const auto best = [&] {
    probe.measure(tries);
    std::ranges::stable_sort(tries, {}, [&](const Choice& each) {
      return probe.loss(each) + probe.significance() * complexity(each);
    });
    return tries[0];
  };
  best();
  tries.resize(std::min<std::size_t>(tries.size(), 2 * kSeeds));
  for (Choice each : std::vector(tries)) {
    const Index at = each.edges.token;
    for (const Edges edges : {Edges{at, onwards}, Edges{at, multiples}}) {
      each.edges = edges;
      if (at > 0) tries.push_back(each);
    }
  }
  return polish(probes_.size() - 1, best());
}

Choice Search::refine_states(const Choice& choice) {
  probes_.emplace_back(whole_, variants_, contract_);
  return polish(probes_.size() - 1, choice);
}

std::vector<Move> Search::rivals(const Choice& choice) {
  Probe& probe = probes_.back();
  const auto close = [&](std::vector<Move> all) {
    all = harmless(probes_.size() - 1, choice, std::move(all));
    const double limit = probe.loss(choice) + 2 * probe.significance();
    std::erase_if(all, [&](const Move& move) { return probe.loss(move.choice) > limit; });
    return all;
  };
  std::vector<Move> all = close(moves(choice));
  // Without BCNorm, say, its axes mean nothing.
  std::erase_if(all, [&](const Move& move) {
    Choice alone = own_;
    alone.values[move.convention->slot] = move.choice.values[move.convention->slot];
    return !move.convention->differs(choice) && probe.loss(move.choice) == probe.loss(choice) &&
           probe.loss(alone) != probe.loss(own_);
  });
  for (const Move& move : close(exchanges(choice))) {
    const Convention& undone = *move.undone;
    const bool needed = probe.loss(undone.with(choice, undone.options[0])) >
                        probe.loss(choice) + 2 * probe.significance();
    if (needed && !move.convention->differs(choice)) all.push_back(move);
  }
  return all;
}

Choice Search::supported_part(const Choice& choice) {
  for (std::size_t level = probes_.size(); level-- > 0;) {
    if (probes_[level].fits(choice)) return polish(level, choice);
  }
  return own_;  // enough wrong differences can come close to anything
}

}  // namespace mambacheck::diagnosis
