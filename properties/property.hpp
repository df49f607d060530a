// The one registry of properties. The command line and the tests both walk it.
#pragma once

#include <span>

#include "backends/backend.hpp"
#include "properties/oracle.hpp"
#include "reports/record.hpp"

namespace mambacheck {

// What `check` runs of a sketch without --full: every path, all but the step path, or none.
enum class Tier : std::uint8_t { quick, prefills, full };

// A case for every precision and path, and every profile that has what it needs: sizes as in a case
// id, and a regime.
struct Sketch {
  Op op;
  std::string sizes;
  std::string_view regime;
  Traits needs = 0;
  Tier tier = Tier::quick;
};

struct Property {
  std::string_view name;
  // A plain function of a backend and a case. It takes any recipe of an op that it has sketches
  // for, and changes what it must. Declined and BackendFailure pass through it.
  Outcome (*run)(Backend& backend, const Recipe& recipe, Oracle& oracle);
  std::vector<Sketch> sketches;
  Traits needs = 0;       // without these it could not fail
  bool backward = false;  // it is given gradient cases, and no others

  [[nodiscard]] bool applies_to(Op op) const;
  [[nodiscard]] bool applies_to(const Profile& profile, Op op) const {
    return profile.has(needs) && applies_to(op);
  }
};

// Lists of sketches in a row, each with what it needs besides its sketches' own needs.
std::vector<Sketch> sketches_for(
    std::initializer_list<std::pair<Traits, std::vector<Sketch>>> lists);

std::span<const Property> properties();
const Property& parse_property(std::string_view name);

// Runs it, and turns a refusal into a skip and an error into a failure.
Outcome check(const Property& property, Backend& backend, const Recipe& recipe, Oracle& oracle);

// One in each file of that name.
Property agreement_property();
Property causality_property();
Property streaming_property();
Property orthogonality_property();
Property two_tap_property();
Property bcnorm_property();
Property layout_property();
Property reduction_property();
Property chunking_property();
Property batching_property();
Property packing_property();
Property linearity_property();
Property forgetting_property();
Property rank_sum_property();
Property parity_property();
Property repeat_property();
Property finite_property();
Property drift_property();
// Likewise, in gradients/.
Property gradient_agreement_property();
Property gradient_causality_property();
Property gradient_streaming_property();
Property gradient_packing_property();
Property gradient_finite_property();
Property gradient_layout_property();

}  // namespace mambacheck
