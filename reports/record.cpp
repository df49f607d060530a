#include "reports/record.hpp"

#include <algorithm>

namespace mambacheck {

const Score& Finding::worst() const { return *std::ranges::max_element(scores, {}, &Score::ratio); }

Verdict Finding::verdict() const {
  if (worst().ratio > 1) return Verdict::fail;
  return doubt.empty() ? Verdict::pass : Verdict::inconclusive;
}

const Finding* Outcome::decisive() const {
  if (findings.empty()) return nullptr;
  const auto failed = std::ranges::find(findings, Verdict::fail, &Finding::verdict);
  if (failed != findings.end()) return &*failed;
  return &*std::ranges::max_element(findings, {},
                                    [](const Finding& finding) { return finding.worst().ratio; });
}

const Finding* Outcome::doubtful() const {
  for (const Finding& finding : findings) {
    const bool blind = finding.swamped > kNearlyAll && !finding.may_be_swamped;
    if (&finding == findings.data() ? !finding.doubt.empty() : blind) return &finding;
  }
  return nullptr;
}

Verdict Outcome::verdict() const {
  if (!error.empty()) return Verdict::fail;
  if (findings.empty()) return Verdict::skipped;
  if (decisive()->verdict() == Verdict::fail) return Verdict::fail;
  return doubtful() != nullptr ? Verdict::inconclusive : Verdict::pass;
}

void Outcome::add(const std::vector<Finding>& more, const std::string& context) {
  for (const Finding& finding : more) {
    findings.push_back(finding);
    findings.back().context = context;
  }
}

std::string CaseRecord::id() const { return property + "/" + mambacheck::id(recipe); }

}  // namespace mambacheck
