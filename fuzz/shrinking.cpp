#include "fuzz/shrinking.hpp"

#include "backends/calls.hpp"

namespace mambacheck {
namespace {

template <class Visit>
void for_each_smaller(Index value, Index least, Visit visit) {
  if (value > least) rc::seq::forEach(rc::shrink::towards(value, least), visit);
}

std::vector<Calls> simpler_calls(const Calls& calls) {
  std::vector<Calls> all = {{}, {calls.before}};
  for (std::size_t i = 0; i < calls.before.size(); ++i) {
    Schedule& fewer = all.emplace_back(calls).before;
    fewer.erase(fewer.begin() + i);
    for_each_smaller(calls.before[i].tokens, 1,
                     [&](Index tokens) { all.emplace_back(calls).before[i].tokens = tokens; });
  }
  return all;
}

std::vector<Sizes> simpler_sizes(const Sizes& sizes) {
  constexpr std::array<std::pair<Index Sizes::*, Index>, 12> kLeast = {{{&Sizes::T, 1},
                                                                        {&Sizes::members, 0},
                                                                        {&Sizes::b, 1},
                                                                        {&Sizes::G, 1},
                                                                        {&Sizes::H, 1},
                                                                        {&Sizes::R, 1},
                                                                        {&Sizes::P, 1},
                                                                        {&Sizes::N, 2},
                                                                        {&Sizes::S, 0},
                                                                        {&Sizes::d, 1},
                                                                        {&Sizes::K, 1},
                                                                        {&Sizes::step_rank, 1}}};
  std::vector<Sizes> all;
  for (const auto& least : kLeast) {
    for_each_smaller(sizes.*least.first, least.second,
                     [&](Index size) { all.emplace_back(sizes).*least.first = size; });
  }
  for (const auto option :
       {&Sizes::resumed, &Sizes::gate, &Sizes::skip, &Sizes::mimo, &Sizes::output_norm,
        &Sizes::shared_angles, &Sizes::channel_skip, &Sizes::linear_bias, &Sizes::state_gradients})
    all.emplace_back(sizes).*option = false;
  return all;
}

rc::Seq<PlannedCase> simpler(const PlannedCase& planned) {
  const Recipe& recipe = planned.recipe;
  std::vector<PlannedCase> all;
  for (const Calls& calls : simpler_calls(parse_calls(recipe.calls)))
    all.emplace_back(planned).recipe.calls = to_string(calls);
  for (const Sizes& wanted : simpler_sizes(recipe.sizes)) {
    const Sizes sizes = recipe.profile->fit(recipe.op, wanted);
    if (sizes.H % sizes.G == 0) all.emplace_back(planned).recipe.sizes = sizes;
  }
  all.emplace_back(planned).recipe.regime = "typical";
  all.emplace_back(planned).recipe.seed = 0;
  std::erase_if(all,
                [id = case_id(planned)](const PlannedCase& each) { return case_id(each) == id; });
  return rc::seq::fromContainer(std::move(all));
}

}  // namespace

rc::Shrinkable<PlannedCase> shrinkable(const PlannedCase& planned) {
  return rc::shrinkable::shrinkRecur(planned, simpler);
}

}  // namespace mambacheck
