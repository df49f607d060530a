#pragma once

#include "core/contract.hpp"
#include "reference/fields.hpp"

namespace mambacheck::reference {

// The worst-case error of each element of a scan's results, before they are stored.
Fields<double> scan_bounds(const Case& problem, const Contract& contract);

}  // namespace mambacheck::reference
