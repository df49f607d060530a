#include "properties/combinations.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "properties/random.hpp"

namespace mambacheck {
namespace {

using Row = std::vector<std::size_t>;
using Pair = std::array<std::size_t, 4>;  // a factor and its level, then a later factor and its
using Factor = std::vector<std::string_view>;  // words of a case id's sizes

Pair pair_of(const Row& row, std::size_t a, std::size_t b) {
  if (a > b) std::swap(a, b);
  return {a, row[a], b, row[b]};
}

// Starts from one missing pair, and gives each other factor the level that meets the most others.
// Ties go to chance, which also spreads the rows over the triples.
Row next_row(const Row& counts, const std::set<Pair>& missing, const Random& random) {
  const Pair start = *missing.begin();
  Row row(counts.size()), settled = {start[0], start[2]};
  row[start[0]] = start[1], row[start[2]] = start[3];
  for (std::size_t factor = 0; factor < counts.size(); ++factor) {
    if (factor == start[0] || factor == start[2]) continue;
    std::pair<double, std::size_t> best = {-1, 0};
    for (row[factor] = 0; row[factor] < counts[factor]; ++row[factor]) {
      double gain = random[static_cast<Index>(factor)][static_cast<Index>(row[factor])].uniform();
      for (const std::size_t other : settled)
        gain += missing.contains(pair_of(row, factor, other)) ? 1 : 0;
      best = std::max(best, {gain, row[factor]});
    }
    row[factor] = best.second;
    settled.push_back(factor);
  }
  return row;
}

// A profile drops those that it does not have.
std::vector<Factor> options(Op op) {
  std::vector<Factor> factors = {{"", "b2", "n3"},
                                 {"H2", "H2,G2", "H4,G2"},
                                 {"", "mimo", "R2"},
                                 {"", "skip", "skip,chanskip"},
                                 {"", "resumed"}};
  if (op == MC_LAYER) {
    factors.insert(factors.end(), {{"", "outnorm"}, {"K4", "K2"}});
  } else {
    factors.insert(factors.end(), {{"", "gate"}, {"", "shared"}});
  }
  return factors;
}

void add(Property& property, Op op, const Factor& regimes, std::vector<Factor> factors) {
  if (!property.applies_to(op)) return;
  std::ranges::copy(options(op), std::back_inserter(factors));
  if (property.backward) factors.push_back({"", "gradstate"});
  Row counts = {regimes.size()};
  for (const Factor& factor : factors) counts.push_back(factor.size());
  for (const Row& row : pairwise_cover(counts)) {
    std::vector<std::string> words;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      if (const auto word = factors[i][row[i + 1]]; !word.empty()) words.emplace_back(word);
    }
    property.sketches.push_back({op, join(words, ","), regimes[row[0]]});
  }
}

}  // namespace

std::vector<Row> pairwise_cover(const Row& level_counts) {
  std::set<Pair> missing;
  for (std::size_t a = 0; a < level_counts.size(); ++a) {
    for (std::size_t b = a + 1; b < level_counts.size(); ++b) {
      for (std::size_t i = 0; i < level_counts[a] * level_counts[b]; ++i)
        missing.insert({a, i / level_counts[b], b, i % level_counts[b]});
    }
  }
  std::vector<Row> rows;
  while (!missing.empty()) {
    const Row& row = rows.emplace_back(next_row(level_counts, missing, Random(rows.size())));
    std::erase_if(missing,
                  [&](const Pair& pair) { return pair == pair_of(row, pair[0], pair[2]); });
  }
  return rows;
}

Property with_all_pairs(Property property) {
  add(property, MC_SCAN, {"typical", "slow_decay", "large_step", "saturated"},
      {{"T1", "T3", "T64", "T67", "T130"},
       {"N2,S1", "N7,S0", "N8,S4", "N18,S5"},
       {"P1", "P3", "P8"}});
  add(property, MC_LAYER, {"typical", "slow_decay", "large_step"},
      {{"T1", "T3", "T66"}, {"N4,S2", "N6,S1"}, {"P3,d12", "P4,d5"}});
  return property;
}

Property with_option_pairs(Property property, std::string_view length) {
  add(property, MC_SCAN, {"slow_decay"}, {{length}, {"N4,P3,S1"}});
  add(property, MC_LAYER, {"slow_decay"}, {{length}, {"N4,P3,S1,d8"}});
  return property;
}

}  // namespace mambacheck
