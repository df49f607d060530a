// A golden case: inputs, the reference's results in f64, and the allowed error of each element.
#pragma once

#include <set>

#include "golden/case_file.hpp"
#include "reference/reference.hpp"

namespace mambacheck {

struct Golden {
  Archive archive;
  Layout layout;                                 // of its inputs, results and intermediates
  bool conclusive;                               // false if the allowed errors swamp the results
  std::optional<std::set<std::string>> catches;  // the mutants that it alone would fail
};

struct GoldenContents {
  bool final_states = true, intermediates = false, catches = false;
};

Golden make_golden(const Case& problem, Path path, const Contract& contract,
                   reference::Method method, Metadata metadata, GoldenContents contents);

}  // namespace mambacheck
