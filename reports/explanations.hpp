// The lines that explain a failure, for the terminal's renderers.
#pragma once

#include "reports/record.hpp"

namespace mambacheck {

// With a newline, and nothing that could drive a terminal.
std::string line(std::string_view indent, std::string_view text);
// The implementation's error, or the scores that fail in the decisive finding.
std::string explain_failure(const Outcome& outcome, std::string_view indent);
std::string render_diagnosis(const Diagnosis& diagnosis, std::string_view indent,
                             std::string_view heading = {});

}  // namespace mambacheck
