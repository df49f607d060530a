#include "reports/diagnosis.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace mambacheck {
namespace {

std::string listed(const std::vector<Difference>& differences) {
  std::vector<std::string> texts;
  texts.reserve(differences.size());
  for (const Difference& difference : differences) texts.push_back(difference.text);
  return join(texts, "; ");
}

}  // namespace

std::vector<std::string> lines_of(const Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  if (diagnosis.matches) {
    lines.push_back("Matches if: " + listed(diagnosis.differences));
    lines.push_back(fmt::format("the worst error is then {:.2f} of its limit", diagnosis.ratio));
  } else if (diagnosis.differences.empty()) {
    lines.emplace_back("Nothing known fits.");
  } else {
    lines.push_back("Nothing known fits all of it. It comes closest if: " +
                    listed(diagnosis.differences));
  }
  for (const Difference& difference : diagnosis.differences) {
    if (difference.or_equally.empty()) continue;
    lines.push_back(fmt::format("this case cannot tell \"{}\" from \"{}\"", difference.text,
                                join(difference.or_equally, "\" or \"")));
  }
  if (!diagnosis.undecided.empty())
    lines.push_back("this case cannot decide whether also: " + listed(diagnosis.undecided));
  if (diagnosis.onset)
    lines.insert(lines.end(), diagnosis.onset->clues.begin(), diagnosis.onset->clues.end());
  if (!diagnosis.case_id.empty()) lines.push_back("found on " + diagnosis.case_id);
  return lines;
}

}  // namespace mambacheck
