#include <algorithm>

#include "cli/implementations.hpp"
#include "cli/shards.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "fuzz/corpus.hpp"
#include "properties/adapt.hpp"
#include "properties/diagnosis/paths.hpp"
#include "properties/ladder.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

// Those that --case names, or else the saved ones.
std::vector<PlannedCase> given_cases(const Options& options) {
  std::vector<PlannedCase> cases;
  std::ranges::transform(options.case_ids, std::back_inserter(cases), parse_case);
  if (!cases.empty()) return cases;
  cases = built_in_corpus();
  if (options.corpus || std::filesystem::exists(kDefaultCorpus))
    std::ranges::copy(read_corpus(options.corpus.value_or(kDefaultCorpus)),
                      std::back_inserter(cases));
  return cases;
}

std::vector<PlannedCase> plan_with(const std::vector<PlannedCase>& saved,
                                   const Selection& selection) {
  std::vector<PlannedCase> cases = plan(selection);
  std::ranges::copy_if(saved, std::back_inserter(cases),
                       [&](const PlannedCase& each) { return is_selected(selection, each); });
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
  Reporter reporter(options.report, start_report("check", options.selection.seed));
  std::vector<PlannedCase> cases = given_cases(options);  // a bad one shows before any loading
  const Implementations implementations(options, reporter);
  const std::vector<Backend*>& backends = implementations.backends;
  const bool by_id = !options.case_ids.empty();
  if (!by_id) cases = plan_with(cases, implementations.selection);
  std::erase_if(cases, [&](const PlannedCase& each) { return !reporter.wants(case_id(each)); });
  if (cases.empty()) throw InputError("no case matches these flags");
  const Division division(std::move(cases));
  const Shard shard =
      take_shard(options, join(implementations.names), division.ids(), reporter.report());
  cases = division.share_of(shard);

  if (!backends.empty() && !by_id && shard.index == 1 &&
      !references_agree(options.bits.value_or(reference::kDefaultBits), display))
    reporter.add("references", {}, {.error = "the references do not agree with each other"});
  const auto is_known = [&](const std::string& id) { return !reporter.known_reason(id).empty(); };
  Oracle oracle(options.bits, options.form);
  std::vector<std::vector<CaseRecord>> records = run_plan(cases, backends, oracle);
  for (std::size_t i = 0; i < backends.size(); ++i) {
    if (!by_id) {
      std::ranges::move(run_adapted(records[i], *backends[i], oracle),
                        std::back_inserter(records[i]));
    }
    diagnose_paths(*backends[i], records[i], oracle);
    const std::string title = backends[i]->describe();
    const std::vector<Index> positions = division.positions(records[i], i);
    for (std::size_t r = 0; r < records[i].size(); ++r) {
      const CaseRecord& record = records[i][r];
      reporter.add_case(implementations.names[i], *backends[i], record, positions[r]);
      if (options.verbose || by_id) {
        display.print(render_outcome(fmt::format("{}: {}", title, record.id()), record.outcome,
                                     reporter.known_reason(record.id())));
      }
    }
    display.print((by_id ? "" : render_check(title, records[i], is_known)) + "\n");
  }
  display.print(implementations.unavailable);
  std::ranges::stable_sort(reporter.report().entries, {}, &Entry::position);
  reporter.apply_gate();
  if (reporter.report().tally()[Status::fail] > 0 && !by_id && !backends.empty())
    display.print("To run one case again: mambacheck check IMPL --case ID\n");
  return reporter.finish(display);
}

}  // namespace mambacheck
