// Which cases a run consists of.
#pragma once

#include "properties/property.hpp"

namespace mambacheck {

// An empty list selects all.
struct Selection {
  std::vector<const Property*> properties = {};
  std::vector<const Profile*> profiles = {};
  std::vector<Op> ops = {};
  std::vector<Path> paths = {};
  std::vector<Precision> precisions = {};
  std::uint64_t seed = 0;
  bool full = false;  // with the cases that take long
};

// A list of a selection, or the usual items if it is empty.
template <class Item>
std::vector<Item> or_else(const std::vector<Item>& chosen, const std::vector<Item>& usual) {
  return chosen.empty() ? usual : chosen;
}

struct PlannedCase {
  const Property* property;
  Recipe recipe;
};

// The paths of one case are adjacent.
std::vector<PlannedCase> plan(const Selection& selection);
bool is_selected(const Selection& selection, const PlannedCase& planned);
// To and from "property/recipe", as reports print it.
std::string case_id(const PlannedCase& planned);
PlannedCase parse_case(std::string_view id);

CaseRecord run_case(const PlannedCase& planned, Backend& backend, Oracle& oracle);

// The records of each backend, in the order of the plan. Small cases cannot keep the cores busy one
// by one, so they run side by side if all the backends can be copied.
std::vector<std::vector<CaseRecord>> run_plan(std::span<const PlannedCase> cases,
                                              std::span<Backend* const> backends,
                                              const Oracle& method);

}  // namespace mambacheck
