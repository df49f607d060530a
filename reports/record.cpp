#include "reports/record.hpp"

#include <algorithm>

namespace mambacheck {
namespace {

// With this share of its elements swamped, a kernel could be badly wrong and pass. Real 16-bit
// kernels on real activations stay below half of it.
constexpr double kSwampedShare = 0.4;

}  // namespace

const Score& Finding::worst() const { return *std::ranges::max_element(scores, {}, &Score::ratio); }

Verdict Finding::verdict() const {
  if (worst().ratio > 1) return Verdict::fail;
  return swamped > kSwampedShare ? Verdict::inconclusive : Verdict::pass;
}

const Finding* Outcome::decisive() const {
  if (findings.empty()) return nullptr;
  const auto failed = std::ranges::find(findings, Verdict::fail, &Finding::verdict);
  if (failed != findings.end()) return &*failed;
  return &*std::ranges::max_element(findings, {},
                                    [](const Finding& finding) { return finding.worst().ratio; });
}

Verdict Outcome::verdict() const {
  if (!error.empty()) return Verdict::fail;
  if (findings.empty()) return Verdict::skipped;
  return decisive()->verdict() == Verdict::fail ? Verdict::fail : findings.front().verdict();
}

void Outcome::add(const std::vector<Finding>& more, const std::string& context) {
  for (const Finding& finding : more) {
    findings.push_back(finding);
    findings.back().context = context;
  }
}

std::string CaseRecord::id() const { return property + "/" + mambacheck::id(recipe); }

Tally& Tally::operator+=(const Tally& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus{});
  return *this;
}

}  // namespace mambacheck
