#include "properties/ladder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "properties/generate.hpp"
#include "reference/reference.hpp"

namespace mambacheck {
namespace {

using namespace reference;

constexpr int kLostBits = 16;  // to the rounding of a well-conditioned case

std::vector<Case> ladder_cases() {
  std::vector<Case> cases;
  for (const Profile& profile : profiles()) {
    for (const Op op : kOps) {
      if (op == MC_SCAN && !profile.has_own_scan) continue;
      for (const char* sizes : {"b2,T9,H2,N6,P3,S3,gate,skip,chanskip,linbias",
                                "T12,H2,G2,N5,P2,S1,R2,gate,skip,outnorm,resumed,n3"}) {
        cases.push_back(generate({&profile, op, MC_RECURRENT, MC_F64,
                                  profile.fit(op, parse_sizes(sizes)), "typical", 1}));
      }
    }
  }
  return cases;
}

std::string describe(Method method) {
  return fmt::format("{} form at {} bits",
                     method.form == FormName::complex ? "complex" : "parallel", method.bits);
}

}  // namespace

std::vector<LadderResult> check_ladder(int bits) {
  const Method above = {std::max(bits, kDefaultBits), FormName::parallel};
  const std::vector<Case> cases = ladder_cases();
  std::vector<LadderResult> results;
  for (const int rung : {bits, kDoubleDoubleBits, kDoubleBits}) {
    const Method below = {rung, FormName::complex};
    double least = rung;
    for (const Case& problem : cases) least = std::min(least, agreeing_bits(problem, below, above));
    results.push_back({describe(below) + " against " + describe(above), least,
                       static_cast<double>(rung - kLostBits)});
  }
  return results;
}

}  // namespace mambacheck
