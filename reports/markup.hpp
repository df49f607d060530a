// A report in the formats that CI systems and browsers show. Its text must be valid UTF-8, as that
// of parse_report() is.
#pragma once

#include "reports/report.hpp"

namespace mambacheck {

std::string render_junit(const Report& report);
std::string render_markdown(const Report& report);
std::string render_html(const Report& report);

// How each of them begins, by which an earlier report is told from a file of the user's.
inline constexpr std::string_view kJunitStart =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- mambacheck-report -->\n";
inline constexpr std::string_view kMarkdownStart = "<!-- mambacheck-report -->\n";
inline constexpr std::string_view kHtmlStart = "<!DOCTYPE html>\n<!-- mambacheck-report -->\n";

// With ? for each character that XML forbids, or that controls a display.
std::string cleaned(std::string_view text);
// As the content of an element or of a quoted attribute, in XML or HTML.
std::string escaped(std::string_view text);

}  // namespace mambacheck
