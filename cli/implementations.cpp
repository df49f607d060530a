#include "cli/implementations.hpp"

#include <fmt/core.h>

#include "backends/plugin.hpp"
#include "core/text.hpp"
#include "fuzz/emulated_backend.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

constexpr std::string_view kEmulated = "emulated:";

void narrow(Selection& selection, const Scope& scope) {
  const auto fill = [](auto& chosen, const std::string& declared, auto parse) {
    if (!chosen.empty() || declared.empty()) return;
    for (const std::string_view word : split(declared, ',')) chosen.push_back(parse(word));
  };
  fill(selection.profiles, scope.profiles, [](auto word) { return &parse_profile(word); });
  fill(selection.ops, scope.ops, parse_op);
  fill(selection.precisions, scope.precisions, parse_precision);
}

std::vector<std::string> names_of(const std::string& implementation) {
  if (implementation.empty()) return {kBuiltIn.begin(), kBuiltIn.end()};
  if (implementation != "emulated") return {implementation};
  std::vector<std::string> names;
  for (const Algorithm& algorithm : algorithms())
    names.push_back(fmt::format("{}{}", kEmulated, algorithm.name));
  return names;
}

}  // namespace

Implementations::Implementations(const Options& options, JsonReport& report)
    : selection(options.selection) {
  for (const std::string& name : names_of(options.implementation)) {
    Outcome outcome;
    try {
      add(name, options.launch);
      continue;
    } catch (const Declined& declined) {
      outcome.skipped = declined.what();
      unavailable += printable(fmt::format("{}: skipped: {}", name, declined.what())) + "\n\n";
    } catch (const BackendFailure& failure) {
      outcome.error = failure.what();
      unavailable += render_outcome(name, outcome) + "\n";
    }
    tally.add(outcome.verdict());
    report.add(name, {{"implementation", name}}, outcome);
  }
  if (backends.size() == 1) narrow(selection, declared_scope(*backends[0]));
}

void Implementations::add(const std::string& name, const LaunchOptions& launch) {
  owned_.push_back(name.starts_with(kEmulated) ? std::make_unique<EmulatedBackend>(
                                                     parse_algorithm(name.substr(kEmulated.size())))
                                               : open_backend(name, launch));
  backends.push_back(owned_.back().get());
  names.push_back(name);
}

}  // namespace mambacheck
