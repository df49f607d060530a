// The references are tested before they judge: form against form, and each rung against the one
// above.
#pragma once

#include <string>
#include <vector>

namespace mambacheck {

struct LadderResult {
  std::string comparison;
  double agreeing_bits, needed_bits;

  [[nodiscard]] bool passed() const { return agreeing_bits >= needed_bits; }
};

// The worst agreement over well-conditioned cases of every profile and op, with MPFR at so many
// bits.
std::vector<LadderResult> check_ladder(int bits);

}  // namespace mambacheck
