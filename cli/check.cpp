#include <algorithm>

#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "fuzz/corpus.hpp"
#include "properties/adapt.hpp"
#include "properties/diagnosis/paths.hpp"
#include "properties/ladder.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

std::vector<PlannedCase> cases_of(const Options& options, const Selection& selection) {
  std::vector<PlannedCase> cases;
  cases.reserve(options.case_ids.size());
  for (const std::string& id : options.case_ids) cases.push_back(parse_case(id));
  if (!cases.empty()) return cases;

  cases = plan(selection);
  std::vector<PlannedCase> saved = built_in_corpus();
  if (options.corpus || std::filesystem::exists(kDefaultCorpus))
    std::ranges::copy(read_corpus(options.corpus.value_or(kDefaultCorpus)),
                      std::back_inserter(saved));
  std::ranges::copy_if(saved, std::back_inserter(cases),
                       [&](const PlannedCase& each) { return is_selected(selection, each); });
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
  cases_of(options, options.selection);  // a wrong flag shows before any loading
  JsonReport report(options.json, "check", options.selection.seed);
  const Implementations implementations(options, report);
  const std::vector<Backend*>& backends = implementations.backends;
  const std::vector<PlannedCase> cases = cases_of(options, implementations.selection);
  Tally tally = implementations.tally;

  const bool by_id = !options.case_ids.empty();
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
  display.print(implementations.unavailable);
  if (tally[Verdict::fail] > 0 && !by_id && !backends.empty())
    display.print("To run one case again, add: --case ID\n");
  display.print(render_tally(tally));
  report.write();
  return exit_status(tally);
}

}  // namespace mambacheck
