// The worst-case bounds of the scans of Mamba-1 and Mamba-2, for scan_bounds().
#pragma once

#include "core/progress.hpp"
#include "reference/fields.hpp"

namespace mambacheck::reference {

Fields<double> mamba2_bounds(const Case& problem, const Contract& contract, Progress& progress);
Fields<double> mamba1_bounds(const Case& problem, const Contract& contract, Progress& progress);

}  // namespace mambacheck::reference
