// Many faults need two things at once, such as groups and a resumed state. These cases are chosen
// so that every value of one size or option meets every value of each other one.
#pragma once

#include "properties/property.hpp"

namespace mambacheck {

// Rows of one level for each factor, which between them have every pair of levels of two factors.
std::vector<std::vector<std::size_t>> pairwise_cover(const std::vector<std::size_t>& level_counts);

// Adds cases for all pairs of sizes, options and regimes.
Property with_all_pairs(Property property);

// Adds tiny cases of this length, for the pairs of options alone.
Property with_option_pairs(Property property, std::string_view length);

}  // namespace mambacheck
