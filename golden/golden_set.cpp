#include "golden/golden_set.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace mambacheck {
namespace {

// Of larger states, only the typical cases are written, so that the set stays small.
constexpr Index kLargestDefaultState = 1024;

Sizes overridden(Sizes sizes, const std::vector<WantedSize>& wanted) {
  for (const auto [letter, value] : wanted)
    sizes = parse_sizes(fmt::format("{}{}", letter, value), sizes);
  return sizes;
}

// The sizes that were not asked for follow those that were.
Sizes resized(const Recipe& recipe, const std::vector<WantedSize>& wanted) {
  const auto given = [&](char letter) {
    return std::ranges::count(wanted, letter, &WantedSize::letter) > 0;
  };
  Sizes s = overridden(recipe.sizes, wanted);
  if (given('d') && recipe.op == MC_LAYER && recipe.profile->has(kDiagonalDecay)) {
    if (!given('H')) s.H = 2 * s.d;
    if (!given('r')) s.step_rank = 0;
  }
  if (!given('H')) s.H = std::lcm(s.H, std::max<Index>(s.G, 1));
  if (!given('G')) s.G = std::gcd(s.G, s.H);
  if (given('N') && !given('S')) s.S = s.N / 4;
  if (given('S') && !given('N')) s.N = 4 * std::max<Index>(s.S, 1);
  if (given('R')) s.mimo = s.R > 1;
  if (s.b > 1) s.members = 0;
  s.shared_angles = false;  // files have the documented shape, with a row for each head
  return recipe.profile->fit(recipe.op, s);
}

Sizes without(Sizes s, const Lacking& lacking) {
  if (lacking.packing) s.members = 0;
  if (lacking.states) s.resumed = s.state_gradients = false;
  if (lacking.mimo) s.mimo = false, s.R = 1;
  if (lacking.output_norm) s.output_norm = false;
  return s;
}

std::string case_name(const Recipe& recipe) {
  std::string sizes = to_string(recipe.sizes);
  std::ranges::replace(sizes, ',', '-');
  return fmt::format("{}_{}_{}_{}_{}_seed{}", recipe.profile->name, name(recipe.op),
                     name(recipe.precision), recipe.regime, sizes, recipe.seed);
}

}  // namespace

GoldenSet golden_set(Selection selection, const SetRequest& request) {
  const std::vector<WantedSize>& wanted = request.sizes;
  selection.properties = {&parse_property("reference")};
  if (request.gradients) selection.properties.push_back(&parse_property("gradients"));
  selection.paths = {MC_PARALLEL};
  if (request.in_out && selection.profiles.empty()) selection.profiles = {&parse_profile("mamba1")};
  if (request.in_out && selection.ops.empty()) selection.ops = {MC_LAYER};
  GoldenSet set;
  for (auto [property, recipe] : plan(selection)) {
    if (recipe.sizes.N * recipe.sizes.P > kLargestDefaultState && recipe.regime != "typical")
      continue;
    recipe.sizes = without(recipe.sizes, request.lacking);
    if (request.in_out)
      recipe.sizes.b = 1, recipe.sizes.members = 0, recipe.sizes.linear_bias = false;
    recipe.sizes = resized(recipe, wanted);
    Sizes asked = overridden(recipe.sizes, wanted);
    if (recipe.op == MC_SCAN) asked.d = asked.K = asked.step_rank = 0;
    if (asked != recipe.sizes) {
      const std::string what = fmt::format("{} {}", recipe.profile->name, name(recipe.op));
      if (std::ranges::count(set.left_out, what) == 0) set.left_out.push_back(what);
      continue;
    }
    validate(*recipe.profile, recipe.op, recipe.sizes);
    set.by_name.emplace(case_name(recipe), recipe);
  }
  return set;
}

GoldenSet golden_set(const std::vector<std::string>& ids) {
  GoldenSet set;
  for (const std::string& text : ids) {
    constexpr int kSlashesInRecipe = 6;
    Recipe recipe =
        std::ranges::count(text, '/') > kSlashesInRecipe
            ? parse_case(text).recipe
            : blaming(fmt::format("case '{}'", text), [&] { return parse_recipe(text); });
    recipe.path = MC_PARALLEL;
    set.by_name.emplace(case_name(recipe), recipe);
  }
  return set;
}

}  // namespace mambacheck
