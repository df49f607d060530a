#include "properties/plan.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

#include "backends/calls.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/progress.hpp"
#include "properties/regimes.hpp"

namespace mambacheck {
namespace {

template <class Item>
bool selected(const std::vector<Item>& wanted, Item item) {
  return wanted.empty() || std::ranges::count(wanted, item) > 0;
}

// A scan that another profile has too is run only when its profile is asked for by name.
bool selected(const Selection& selection, const Profile& profile, Op op) {
  const bool repeated = op == MC_SCAN && !profile.has_own_scan && selection.profiles.empty();
  return !repeated && selected(selection.profiles, &profile) && selected(selection.ops, op);
}

// f16 has too little range for a tiny input: its outputs would all be zero.
bool fits(Precision precision, const Regime& regime) {
  return precision != MC_F16 || (regime.input_scale == 1 && regime.value_scale > 0x1p-10);
}

bool is_slow(const Sketch& sketch, Path path) {
  return sketch.tier == Tier::full || (sketch.tier == Tier::prefills && path == MC_STEP);
}

bool have_the_same_tensors(Recipe a, const Recipe& b) {
  a.path = b.path;
  if (default_contract(a.precision).narrow == default_contract(b.precision).narrow)
    a.precision = b.precision;
  return id(a) == id(b);
}

// With no more groups than this, they may be large ones, and each gets all the cores in turn.
constexpr Index kFewGroups = 16;

// Where each group of cases that can share their references begins, and then the end.
std::vector<Index> group_edges(std::span<const PlannedCase> cases) {
  std::vector<Index> edges;
  for (Index i = 0; i < std::ssize(cases); ++i) {
    if (i == 0 || !have_the_same_tensors(cases[i].recipe, cases[i - 1].recipe)) edges.push_back(i);
  }
  edges.push_back(std::ssize(cases));
  return edges;
}

// One backend's records, which may come in any order and from any thread. Its first word that it
// has no backward pass stands for all later cases.
class Ledger {
 public:
  explicit Ledger(std::span<const PlannedCase> cases)
      : cases_(cases), records_(cases.size()), forward_only_after_(std::ssize(cases)) {}

  void run(Index i, Backend& backend, Oracle& oracle) {
    if (is_left_out(i)) return;
    records_[i] = run_case(cases_[i], backend, oracle);
    if (records_[i].outcome.skipped != kNoBackward) return;
    Index first = forward_only_after_;
    while (i < first && !forward_only_after_.compare_exchange_weak(first, i)) {
    }
  }

  std::vector<CaseRecord> take() {
    std::vector<CaseRecord> kept;
    for (Index i = 0; i < std::ssize(cases_); ++i) {
      if (!is_left_out(i)) kept.push_back(std::move(records_[i]));
    }
    return kept;
  }

 private:
  [[nodiscard]] bool is_left_out(Index i) const {
    return cases_[i].property->backward && i > forward_only_after_;
  }

  std::span<const PlannedCase> cases_;
  std::vector<CaseRecord> records_;
  std::atomic<Index> forward_only_after_;
};

}  // namespace

std::vector<PlannedCase> plan(const Selection& selection) {
  std::vector<PlannedCase> cases;
  const auto add = [&](const Property& property, const Sketch& sketch, const Profile& profile) {
    Sizes sizes = profile.fit(sketch.op, parse_sizes(sketch.sizes));
    sizes.gradients = property.backward;
    const std::uint64_t seed = selection.seed * 1000 + (&sketch - property.sketches.data());
    for (const Precision precision : kPrecisions) {
      if (!selected(selection.precisions, precision) ||
          !fits(precision, parse_regime(sketch.regime)))
        continue;
      for (const Path path : kPaths) {
        if (!selected(selection.paths, path) || (property.backward && path == MC_STEP)) continue;
        if (!selection.full && is_slow(sketch, path)) continue;
        cases.push_back(
            {&property,
             {&profile, sketch.op, path, precision, sizes, std::string(sketch.regime), seed}});
      }
    }
  };
  for (const Property& property : properties()) {
    if (!selected(selection.properties, &property)) continue;
    for (const Profile& profile : profiles()) {
      for (const Sketch& sketch : property.sketches) {
        const Traits needs = property.needs | sketch.needs | parse_regime(sketch.regime).needs;
        if (profile.has(needs) && selected(selection, profile, sketch.op))
          add(property, sketch, profile);
      }
    }
  }
  return cases;
}

bool is_selected(const Selection& selection, const PlannedCase& planned) {
  const Recipe& r = planned.recipe;
  return selected(selection.properties, planned.property) &&
         selected(selection.profiles, r.profile) && selected(selection.ops, r.op) &&
         selected(selection.paths, r.path) && selected(selection.precisions, r.precision);
}

std::string case_id(const PlannedCase& planned) {
  return fmt::format("{}/{}", planned.property->name, id(planned.recipe));
}

PlannedCase parse_case(std::string_view id) {
  return blaming(fmt::format("case '{}'", id), [&] {
    const std::size_t slash = std::min(id.find('/'), id.size());
    const Property& property = parse_property(id.substr(0, slash));
    PlannedCase planned{&property, parse_recipe(id.substr(std::min(slash + 1, id.size())))};
    parse_regime(planned.recipe.regime);
    parse_calls(planned.recipe.calls);
    if (!planned.recipe.calls.empty() && property.name != "reference")
      throw InputError("only the property 'reference' takes calls after the seed");
    return planned;
  });
}

CaseRecord run_case(const PlannedCase& planned, Backend& backend, Oracle& oracle) {
  const auto& [property, recipe] = planned;
  return {std::string(property->name), recipe, check(*property, backend, recipe, oracle)};
}

std::vector<std::vector<CaseRecord>> run_plan(std::span<const PlannedCase> cases,
                                              std::span<Backend* const> backends,
                                              const Oracle& method) {
  const std::vector<Index> edges = group_edges(cases);
  const Index groups = std::ssize(edges) - 1;
  const bool side_by_side =
      groups > kFewGroups && method.is_reentrant() &&
      std::ranges::all_of(backends, [](const Backend* each) { return each->copy() != nullptr; });
  std::deque<Ledger> ledgers;
  for (std::size_t b = 0; b < backends.size(); ++b) ledgers.emplace_back(cases);

  Progress progress("cases", std::ssize(cases));
  const auto run_group = [&](Index group) {
    Oracle oracle = method.fresh();
    for (std::size_t b = 0; b < backends.size(); ++b) {
      const std::unique_ptr<Backend> copy = side_by_side ? backends[b]->copy() : nullptr;
      for (Index i = edges[group]; i < edges[group + 1]; ++i)
        ledgers[b].run(i, copy ? *copy : *backends[b], oracle);
    }
    progress.advance(edges[group + 1] - edges[group]);
  };
  if (side_by_side) {
    parallel_for(groups, run_group);
  } else {
    for (Index group = 0; group < groups; ++group) run_group(group);
  }
  std::vector<std::vector<CaseRecord>> records(backends.size());
  std::ranges::transform(ledgers, records.begin(), &Ledger::take);
  return records;
}

}  // namespace mambacheck
