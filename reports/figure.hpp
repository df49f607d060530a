#pragma once

#include "reports/error_map.hpp"

namespace mambacheck {

// HTML with an SVG, for the page's style sheet: the worst error along the sequence, above a map of
// tokens by heads on the same axis.
std::string render_figure(const ErrorMap& map);

}  // namespace mambacheck
