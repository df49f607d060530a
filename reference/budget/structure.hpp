// The statistical checks assume that rounding errors are independent. Some inputs break that.
#pragma once

#include "core/case.hpp"

namespace mambacheck::reference {

struct Structure {
  bool repetitive;  // some input has constant or periodic runs, whose errors add up
  bool sparse;      // x is mostly zero, so that a few roundings decide many outputs
};

Structure structure_of(const Case& problem, const Contract& contract);

}  // namespace mambacheck::reference
