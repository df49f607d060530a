#include "reports/explanations.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {

std::string line(std::string_view indent, std::string_view text) {
  return fmt::format("{}{}\n", indent, printable(text));
}

std::string explain_failure(const Outcome& outcome, std::string_view indent) {
  std::string text;
  if (!outcome.error.empty()) {  // a traceback has several lines
    for (const std::string_view part : split(outcome.error, '\n')) text += line(indent, part);
    return text;
  }
  const Finding& finding = *outcome.decisive();
  if (!finding.context.empty()) text += line(indent, finding.context);
  for (const Score& score : finding.scores) {
    if (score.ratio <= 1) continue;
    text += line(indent, fmt::format("{} is {} times its limit at {}: {}", score.check,
                                     ratio_text(score.ratio), score.place, score.detail));
  }
  return text;
}

std::string render_diagnosis(const Diagnosis& diagnosis, std::string_view indent,
                             std::string_view heading) {
  std::string text;
  for (const std::string& each : lines_of(diagnosis)) {
    text += line(indent, text.empty() ? fmt::format("{}FAIL. {}", heading, each) : "  " + each);
  }
  return text;
}

}  // namespace mambacheck
