// A report as one JSON document. docs/reports.md has its fields.
#pragma once

#include "reports/report.hpp"

namespace mambacheck {

// With this machine's hardware, and the time.
Report start_report(std::string_view command, std::optional<std::uint64_t> seed);

using Labels = std::vector<std::pair<std::string, std::string>>;
Entry make_entry(const std::string& id, const Labels& labels, const Outcome& outcome,
                 const std::optional<Timing>& timing = {});
// `excuse` is why the mutant is expected to survive, if it is.
Entry make_entry(const Kill& kill, const std::string& precision, const std::string& excuse);
// As if it had been made without one.
void drop_diagnosis(Entry& entry);

// Bytes that are not UTF-8 become U+FFFD.
std::string render_json(const Report& report);
// Throws InputError.
Report parse_report(std::string_view text);

}  // namespace mambacheck
