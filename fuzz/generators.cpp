#include "fuzz/generators.hpp"

#include "backends/calls.hpp"
#include "core/error.hpp"
#include "properties/regimes.hpp"

namespace mambacheck {
namespace {

// Each is as likely as another at any RapidCheck size, and shrinks towards the first.
template <class Items>
auto pick(const Items& items) {
  return items[*rc::gen::resize(rc::kNominalSize,
                                rc::gen::inRange<std::size_t>(0, std::size(items)))];
}

Index between(Index low, Index high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

bool one_in(Index count) { return between(1, count) == count; }

Sizes pick_sizes(Index most_tokens) {
  Sizes s;
  const Index beside_an_edge =
      pick(std::array<Index, 11>{0, 1, 2, 15, 17, 63, 64, 65, 127, 129, 193});
  s.T = one_in(2) ? between(0, most_tokens) : std::min(beside_an_edge, most_tokens);
  s.members = one_in(4) ? between(1, 6) : 0;
  s.b = s.members > 0 ? 1 : between(1, 2);
  s.G = between(1, 2);
  s.H = s.G * between(1, 3);
  s.N = pick(std::array<Index, 10>{2, 4, 5, 6, 8, 12, 16, 20, 32, 64});
  s.P = pick(std::array<Index, 9>{1, 2, 3, 5, 8, 12, 16, 24, 64});
  s.S = between(0, s.N / 2);
  s.R = one_in(3) ? between(1, 4) : 1;
  s.d = between(4, 24);
  for (bool* option : {&s.gate, &s.skip, &s.resumed}) *option = one_in(2);
  for (bool* option : {&s.mimo, &s.output_norm, &s.shared_angles}) *option = one_in(4);
  s.K = pick(std::array<Index, 6>{4, 1, 2, 3, 4, 7});
  s.step_rank = between(1, 4);
  for (bool* option : {&s.channel_skip, &s.unbiased, &s.linear_bias}) *option = one_in(4);
  return s;
}

// Halves the larger factors of a case's cost until it is within that many multiply-adds.
void limit_work(Sizes& s, Index most) {
  while (s.b * std::max<Index>(s.T, 4) * s.H * s.R * std::max<Index>(s.N, 4) *
             std::max<Index>(s.P, 4) >
         most) {
    Index& largest = std::max(s.N, s.P) > 8 ? (s.N > s.P ? s.N : s.P) : s.H > s.G ? s.H : s.T;
    if (largest <= 4 && &largest == &s.T) break;
    largest = &largest == &s.H ? s.G : largest / 2;
  }
}

// One size goes past the usual tiles, while the others are small.
void stretch_one(Sizes& s) {
  limit_work(s, 1 << 9);
  const std::array<std::function<void()>, 7> stretches = {
      [&] { s.T = between(250, 1100); },
      [&] { s.N = between(65, 140), s.S = between(0, s.N / 2); },
      [&] { s.P = between(33, 140); },
      [&] { s.G = between(1, 8), s.H = s.G * between(1, 5); },
      [&] { s.members > 0 ? s.members = between(7, 20) : s.b = between(3, 20); },
      [&] { s.R = between(2, 8); },
      [&] { s.d = between(60, 140); }};
  pick(stretches)();
}

void take_published_shape(Sizes& s) {
  s.N = 128, s.P = 64, s.S = 32, s.H = s.G;
  s.T = std::min<Index>(s.T, 140 / s.R);
}

Recipe pick_recipe(const Profile& profile, Op op, Path path, Precision precision, Sizes sizes) {
  std::vector<std::string> names;
  for (const Regime& regime : regimes()) {
    if (profile.has(regime.needs) && (op == MC_SCAN ? regime.for_scans : regime.for_layers))
      names.emplace_back(regime.name);
  }
  // There every entry of the state costs an exponential at every token.
  if (profile.has(kDiagonalDecay)) sizes.P = std::clamp<Index>(128 / sizes.N, 1, sizes.P);
  return {&profile,
          op,
          path,
          precision,
          profile.fit(op, sizes),
          pick(names),
          static_cast<std::uint64_t>(between(0, 1'000'000))};
}

Calls pick_calls(const std::vector<Path>& paths, Index tokens) {
  Calls calls;
  if (one_in(3)) calls.placement = pick(placements()).second;
  for (Index left = tokens; left > 1 && one_in(2); left -= calls.before.back().tokens)
    calls.before.push_back({pick(paths), between(1, left - 1)});
  return calls;
}

}  // namespace

rc::Gen<Recipe> any_recipe(Op op, Path path, Index most_tokens, Traits needs) {
  std::vector<const Profile*> candidates;
  for (const Profile& profile : profiles()) {
    if (profile.has(needs)) candidates.push_back(&profile);
  }
  return rc::gen::exec([=] {
    const Profile& profile = *pick(candidates);
    const Precision precision = pick(kPrecisions);
    Recipe recipe = pick_recipe(profile, op, path, precision, pick_sizes(most_tokens));
    recipe.sizes.state_gradients = op == MC_SCAN && one_in(2);  // for a backward property
    return recipe;
  });
}

rc::Gen<PlannedCase> any_case(const Selection& selection) {
  // The planned cases say which properties, profiles, ops, paths and precisions go together, and
  // give `reference` the most weight.
  const auto planned = std::make_shared<const std::vector<PlannedCase>>(plan(selection));
  if (planned->empty()) throw InputError("no case matches these flags");
  const std::vector<Path> paths = or_else(selection.paths, {kPaths.begin(), kPaths.end()});
  return rc::gen::exec([=] {
    const auto [property, like] = pick(*planned);
    // Most cases are small, since faults seldom need size and judging takes time in proportion.
    Sizes sizes = pick_sizes(300);
    if (one_in(8))
      stretch_one(sizes);
    else if (one_in(100))
      take_published_shape(sizes);
    else
      limit_work(sizes, one_in(64) ? 1 << 21 : one_in(6) ? 1 << 15 : 1 << 11);
    // Not every layer has these, and one that takes its weights by name cannot decline them.
    if (like.op == MC_LAYER) sizes.unbiased = sizes.linear_bias = false;
    sizes.gradients = like.sizes.gradients;
    sizes.state_gradients = sizes.gradients && one_in(2);
    Recipe recipe = pick_recipe(*like.profile, like.op, like.path, like.precision, sizes);
    if (property->name == "reference") recipe.calls = to_string(pick_calls(paths, sizes.T));
    return PlannedCase{property, recipe};
  });
}

std::ostream& operator<<(std::ostream& stream, const Recipe& recipe) {
  return stream << id(recipe);
}

}  // namespace mambacheck
