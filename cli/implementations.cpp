#include "cli/implementations.hpp"

#include <fmt/core.h>

#include "backends/plugin.hpp"
#include "core/choose.hpp"
#include "fuzz/emulated_backward.hpp"
#include "fuzz/mutants/mutant.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

constexpr std::string_view kEmulated = "emulated:", kMutant = "mutant:";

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
  for (const Algorithm& algorithm : algorithms()) {
    // That one is within every budget, but fails causality.
    if (!algorithm.subtracts_diagonal)
      names.push_back(fmt::format("{}{}", kEmulated, algorithm.name));
  }
  return names;
}

std::unique_ptr<Backend> open(const std::string& name, const LaunchOptions& launch) {
  if (name.starts_with(kEmulated))
    return std::make_unique<EmulatedBackward>(parse_algorithm(name.substr(kEmulated.size())));
  const auto faulty = mutants();
  if (name.starts_with(kMutant))
    return choose("mutant", name.substr(kMutant.size()), faulty, &Mutant::name).backend();
  return open_backend(name, launch);
}

}  // namespace

Implementations::Implementations(const Options& options, Reporter& reporter)
    : selection(options.selection) {
  for (const std::string& name :
       options.rivals.empty() ? names_of(options.implementation) : options.rivals) {
    Outcome outcome;
    try {
      backends.push_back(owned_.emplace_back(open(name, options.launch)).get());
      names.push_back(name);
      continue;
    } catch (const Declined& declined) {
      outcome.skipped = declined.what();
      unavailable += printable(fmt::format("{}: skipped: {}", name, declined.what())) + "\n\n";
    } catch (const BackendFailure& failure) {
      outcome.error = failure.what();
      unavailable += render_outcome(name, outcome) + "\n";
    }
    reporter.add(name, {{"impl", name}, {"implementation", name}}, outcome);
  }
  if (backends.size() == 1) narrow(selection, declared_scope(*backends[0]));
}

}  // namespace mambacheck
