#include "backends/plugin.hpp"
#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "properties/adapt.hpp"
#include "properties/diagnosis/paths.hpp"
#include "properties/ladder.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

// What the flags leave open is what the implementation says that it is for.
Selection narrowed(Selection selection, const Scope& scope) {
  const auto fill = [](auto& chosen, const std::string& declared, auto parse) {
    if (!chosen.empty() || declared.empty()) return;
    for (const std::string_view word : split(declared, ',')) chosen.push_back(parse(word));
  };
  fill(selection.profiles, scope.profiles, [](auto word) { return &parse_profile(word); });
  fill(selection.ops, scope.ops, parse_op);
  fill(selection.precisions, scope.precisions, parse_precision);
  return selection;
}

std::vector<PlannedCase> cases_of(const Options& options, const Scope& scope = {}) {
  std::vector<PlannedCase> cases;
  cases.reserve(options.case_ids.size());
  for (const std::string& id : options.case_ids) cases.push_back(parse_case(id));
  if (cases.empty()) cases = plan(narrowed(options.selection, scope));
  if (cases.empty()) throw InputError("no case matches these flags");
  return cases;
}

bool references_agree(int bits, ProgressDisplay& display) {
  std::vector<std::vector<std::string>> rows;
  bool passed = true;
  for (const LadderResult& result : check_ladder(bits)) {
    rows.push_back({result.passed() ? "PASS" : "FAIL", result.comparison,
                    fmt::format("{:.0f} bits agree, of {:.0f} needed", result.agreeing_bits,
                                result.needed_bits)});
    passed = passed && result.passed();
  }
  display.print(fmt::format("references\n{}\n", render_table(rows, "  ")));
  return passed;
}

}  // namespace

Exit check_command(const Options& options, ProgressDisplay& display) {
  std::vector<PlannedCase> cases = cases_of(options);  // a wrong flag shows before any loading
  std::vector<std::string> names(kBuiltIn.begin(), kBuiltIn.end());
  if (!options.implementation.empty()) names = {options.implementation};

  const bool by_id = !options.case_ids.empty();
  JsonReport report(options.json, "check", options.selection.seed);
  Tally tally;
  std::vector<std::unique_ptr<Backend>> loaded;
  std::vector<Backend*> backends;
  std::string unavailable;
  for (const std::string& name : names) {
    try {
      backends.push_back(loaded.emplace_back(open_backend(name, options.launch)).get());
    } catch (const Declined& declined) {
      unavailable += printable(fmt::format("{}: skipped: {}", name, declined.what())) + "\n\n";
      tally.add(Verdict::skipped);
      report.add(name, {{"implementation", name}}, {.skipped = declined.what()});
    } catch (const BackendFailure& failure) {
      const Outcome outcome{.error = failure.what()};
      unavailable += render_outcome(name, outcome) + "\n";
      tally.add(Verdict::fail);
      report.add(name, {{"implementation", name}}, outcome);
    }
  }

  if (backends.size() == 1) cases = cases_of(options, declared_scope(*backends[0]));
  if (!backends.empty() && !by_id &&
      !references_agree(options.bits.value_or(reference::kDefaultBits), display)) {
    tally.add(Verdict::fail);
    report.add("references", {}, {.error = "the references do not agree with each other"});
  }
  Oracle oracle(options.bits, options.form);
  auto records = run_plan(cases, backends, oracle);
  for (std::size_t i = 0; i < backends.size(); ++i) {
    if (!by_id) {
      std::ranges::move(run_adapted(records[i], *backends[i], oracle),
                        std::back_inserter(records[i]));
    }
    diagnose_paths(*backends[i], records[i], oracle);
    report.add_cases(backends[i]->describe(), records[i]);
    for (const CaseRecord& record : records[i]) {
      tally.add(record.outcome.verdict());
      if (options.verbose || by_id)
        display.print(render_outcome(backends[i]->describe() + ": " + record.id(), record.outcome));
    }
    display.print((by_id ? "" : render_check(backends[i]->describe(), records[i])) + "\n");
  }
  display.print(unavailable);
  if (tally[Verdict::fail] > 0 && !by_id && !backends.empty())
    display.print("To run one case again, add: --case ID\n");
  display.print(render_tally(tally));
  report.write();
  return exit_status(tally);
}

}  // namespace mambacheck
