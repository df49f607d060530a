// A golden case: inputs, the reference's results in f64, and the allowed error of each element.
#pragma once

#include "golden/case_file.hpp"
#include "reference/reference.hpp"

namespace mambacheck {

struct Golden {
  Archive archive;
  bool conclusive;  // false if the allowed errors swamp the results
};

Golden make_golden(const Case& problem, Path path, const Contract& contract,
                   reference::Method method, Metadata metadata = {});

}  // namespace mambacheck
