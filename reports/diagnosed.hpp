// One failure of each path is diagnosed, and stands for the others.
#pragma once

#include <tuple>

#include "reports/report.hpp"

namespace mambacheck {

// The least is chosen. A failure of `reference` needs no other run, and variants are easiest to
// tell apart in f32.
inline auto diagnosis_rank(std::string_view property, Precision precision) {
  return std::tuple(property != "reference", precision != MC_F32, precision);
}

// The same for the cases that share a diagnosis.
inline auto diagnosed_path(const Entry& entry) {
  return std::tuple(entry.impl, entry.profile, entry.op, entry.path,
                    entry.id.find(",mimo") != std::string::npos);
}

}  // namespace mambacheck
