#include "properties/property.hpp"

#include <algorithm>

#include "core/choose.hpp"
#include "properties/combinations.hpp"

namespace mambacheck {

bool Property::applies_to(Op op) const { return std::ranges::count(sketches, op, &Sketch::op) > 0; }

std::vector<Sketch> sketches_for(
    std::initializer_list<std::pair<Traits, std::vector<Sketch>>> lists) {
  std::vector<Sketch> all;
  for (const auto& [needs, sketches] : lists) {
    for (const Sketch& sketch : sketches) all.emplace_back(sketch).needs |= needs;
  }
  return all;
}

std::span<const Property> properties() {
  static const std::array all = {with_all_pairs(agreement_property()),
                                 causality_property(),
                                 with_option_pairs(streaming_property(), "T9"),
                                 orthogonality_property(),
                                 two_tap_property(),
                                 bcnorm_property(),
                                 reduction_property(),
                                 with_option_pairs(layout_property(), "T4"),
                                 chunking_property(),
                                 batching_property(),
                                 packing_property(),
                                 linearity_property(),
                                 forgetting_property(),
                                 rank_sum_property(),
                                 parity_property(),
                                 repeat_property(),
                                 finite_property(),
                                 drift_property(),
                                 with_option_pairs(gradient_agreement_property(), "T66"),
                                 gradient_causality_property(),
                                 gradient_streaming_property(),
                                 gradient_packing_property(),
                                 gradient_finite_property(),
                                 gradient_layout_property()};
  return all;
}

const Property& parse_property(std::string_view name) {
  return choose("property", name, properties(), &Property::name);
}

Outcome check(const Property& property, Backend& backend, const Recipe& recipe, Oracle& oracle) {
  if (!property.applies_to(*recipe.profile, recipe.op)) {
    throw InputError("the property '{}' does not apply to a {} {}", property.name,
                     recipe.profile->name, name(recipe.op));
  }
  Recipe pass = recipe;
  pass.sizes.gradients = property.backward;
  pass.sizes.state_gradients = property.backward && recipe.sizes.state_gradients;
  try {
    Outcome outcome = property.run(backend, pass, oracle);
    if (outcome.findings.empty() && outcome.skipped.empty())
      outcome.skipped = "there is no element to compare";
    return outcome;
  } catch (const Declined& declined) {
    return {.skipped = declined.what()};
  } catch (const BackendFailure& failure) {
    return {.error = failure.what()};
  }
}

}  // namespace mambacheck
