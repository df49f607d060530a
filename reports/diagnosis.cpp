#include "reports/diagnosis.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace mambacheck {

std::vector<std::string> lines_of(const Diagnosis& diagnosis) {
  std::vector<std::string> texts, lines;
  texts.reserve(diagnosis.differences.size());
  for (const Difference& difference : diagnosis.differences) texts.push_back(difference.text);
  if (diagnosis.matches) {
    lines.push_back("Matches if: " + join(texts, "; "));
    lines.push_back(fmt::format("the worst error is then {:.2f} of its limit", diagnosis.ratio));
  } else if (texts.empty()) {
    lines.emplace_back("Nothing known fits.");
  } else {
    lines.push_back("Nothing known fits all of it. It comes closest if: " + join(texts, "; "));
  }
  for (const Difference& difference : diagnosis.differences) {
    if (difference.or_equally.empty()) continue;
    lines.push_back(fmt::format("this case cannot tell \"{}\" from \"{}\"", difference.text,
                                join(difference.or_equally, "\" or \"")));
  }
  if (!diagnosis.undecided.empty())
    lines.push_back("this case cannot decide: " + join(diagnosis.undecided));
  if (diagnosis.onset)
    lines.insert(lines.end(), diagnosis.onset->clues.begin(), diagnosis.onset->clues.end());
  if (!diagnosis.case_id.empty()) {
    lines.push_back(fmt::format("found on {}{}{}", diagnosis.case_id,
                                diagnosis.calls.empty() ? "" : ", run as ", diagnosis.calls));
  }
  return lines;
}

}  // namespace mambacheck
