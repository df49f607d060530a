#include "properties/plan.hpp"

#include <algorithm>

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
                                              std::span<Backend* const> backends, Oracle& oracle) {
  std::vector<std::vector<CaseRecord>> records(backends.size());
  std::vector<bool> forward_only(backends.size());  // one skip says so for all cases
  Progress progress("cases", std::ssize(cases));
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (i > 0 && !have_the_same_tensors(cases[i].recipe, cases[i - 1].recipe)) oracle.forget();
    for (std::size_t b = 0; b < backends.size(); ++b) {
      if (cases[i].property->backward && forward_only[b]) continue;
      records[b].push_back(run_case(cases[i], *backends[b], oracle));
      if (records[b].back().outcome.skipped == kNoBackward) forward_only[b] = true;
    }
    progress.advance();
  }
  return records;
}

std::vector<CaseRecord> run_plan_concurrently(std::span<const PlannedCase> cases,
                                              const std::function<std::unique_ptr<Backend>()>& open,
                                              const Oracle& empty) {
  std::vector<std::span<const PlannedCase>> groups;
  for (std::size_t first = 0, end = 1; first < cases.size(); first = end++) {
    while (end < cases.size() && have_the_same_tensors(cases[first].recipe, cases[end].recipe))
      ++end;
    groups.push_back(cases.subspan(first, end - first));
  }

  std::vector<std::vector<CaseRecord>> parts(groups.size());
  Progress progress("cases", std::ssize(cases));
  parallel_for(std::ssize(groups), [&](Index i) {
    const std::unique_ptr<Backend> backend = open();
    Oracle oracle = empty;
    for (const PlannedCase& planned : groups[i])
      parts[i].push_back(run_case(planned, *backend, oracle));
    progress.advance(std::ssize(groups[i]));
  });
  std::vector<CaseRecord> records;
  for (std::vector<CaseRecord>& part : parts) std::ranges::move(part, std::back_inserter(records));
  return records;
}

}  // namespace mambacheck
