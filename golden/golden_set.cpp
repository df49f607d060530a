#include "golden/golden_set.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace mambacheck {
namespace {

// Unless sizes are asked for, the set stays a few megabytes.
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
  if (!given('H')) s.H = std::lcm(s.H, std::max<Index>(s.G, 1));
  if (!given('G')) s.G = std::gcd(s.G, s.H);
  if (given('N') && !given('S')) s.S = s.N / 4;
  if (given('S') && !given('N')) s.N = 4 * std::max<Index>(s.S, 1);
  if (given('R')) s.mimo = s.R > 1;
  if (s.b > 1) s.members = 0;
  s.shared_angles = false;  // files have the documented shape, with a row for each head
  return recipe.profile->fit(recipe.op, s);
}

std::string file_name(const Recipe& recipe) {
  std::string sizes = to_string(recipe.sizes);
  std::ranges::replace(sizes, ',', '-');
  return fmt::format("{}_{}_{}_{}_{}_seed{}.safetensors", recipe.profile->name, name(recipe.op),
                     name(recipe.precision), recipe.regime, sizes, recipe.seed);
}

}  // namespace

GoldenSet golden_set(Selection selection, const std::vector<WantedSize>& wanted) {
  selection.properties = {&parse_property("reference"), &parse_property("gradients")};
  selection.paths = {MC_PARALLEL};
  GoldenSet set;
  for (auto [property, recipe] : plan(selection)) {
    if (recipe.sizes.N * recipe.sizes.P > kLargestDefaultState) continue;
    recipe.sizes = resized(recipe, wanted);
    Sizes asked = overridden(recipe.sizes, wanted);
    if (recipe.op == MC_SCAN) asked.d = 0;
    if (asked != recipe.sizes) {
      const std::string what = fmt::format("{} {}", recipe.profile->name, name(recipe.op));
      if (std::ranges::count(set.left_out, what) == 0) set.left_out.push_back(what);
      continue;
    }
    validate(*recipe.profile, recipe.op, recipe.sizes);
    set.by_file_name.emplace(file_name(recipe), recipe);
  }
  return set;
}

}  // namespace mambacheck
