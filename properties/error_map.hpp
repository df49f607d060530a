#pragma once

#include "properties/property.hpp"
#include "reports/error_map.hpp"

namespace mambacheck {

// Of the tensor "out", by the limits that judge() holds it to. Nothing if it is not there.
std::optional<ErrorMap> map_errors(const reference::Expectation& expectation,
                                   const Tensors& results);

// Runs a case of the property `reference` again. Nothing if it gives no result this time.
std::optional<ErrorMap> map_errors(Backend& backend, const Recipe& recipe, Oracle& oracle);

}  // namespace mambacheck
