#include <algorithm>

#include "backends/plugin.hpp"
#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "fuzz/corpus.hpp"
#include "properties/adapt.hpp"
#include "properties/diagnosis/paths.hpp"
#include "properties/ladder.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

std::vector<PlannedCase> selected_cases(const Options& options, const Selection& selection) {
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
  return cases;
}

std::vector<PlannedCase> cases_of(const Options& options, const Selection& selection,
                                  const Reporter& reporter) {
  std::vector<PlannedCase> cases = selected_cases(options, selection);
  std::erase_if(cases, [&](const PlannedCase& each) { return !reporter.wants(case_id(each)); });
  if (cases.empty()) throw InputError("no case matches these flags");
  return cases;
}

// The same for the cases that may share a reference, and for those that stand in for them.
std::string family(std::string_view property, const Recipe& r) {
  return fmt::format("{}/{}/{}/{}/{}", property, r.profile->name, name(r.op), r.regime, r.seed);
}

// The whole plan, of which a shard runs a part.
class Division {
 public:
  explicit Division(std::vector<PlannedCase> cases) : cases_(std::move(cases)) {
    for (const PlannedCase& each : cases_) {
      families_.emplace(family(each.property->name, each.recipe), families_.size());
      ids_.push_back(case_id(each));
    }
  }

  // Families are dealt out in turn.
  [[nodiscard]] std::vector<PlannedCase> share_of(const Shard& shard) const {
    if (shard.count > std::ssize(families_))
      throw InputError("--shard: these cases make at most {} shards", families_.size());
    std::vector<PlannedCase> share;
    std::ranges::copy_if(cases_, std::back_inserter(share), [&](const PlannedCase& each) {
      return families_.at(family(each.property->name, each.recipe)) % shard.count + 1 ==
             shard.index;
    });
    return share;
  }

  [[nodiscard]] std::string fingerprint(const Options& options,
                                        const std::vector<std::string>& loaded) const {
    const std::string run = fmt::format("{} {} {} {}", join(loaded), options.bits.value_or(0),
                                        static_cast<int>(options.form), join(ids_));
    return fmt::format("{:016x}", combine(0, run));
  }

  // Of each record in a run of the whole plan, which has the stand-ins after the planned cases.
  [[nodiscard]] std::vector<Index> positions(std::span<const CaseRecord> records,
                                             std::size_t backend) const {
    const Index count = std::ssize(ids_), start = 1 + 2 * count * static_cast<Index>(backend);
    std::vector<Index> all;
    auto next = ids_.begin();
    for (const CaseRecord& record : records) {
      next = std::find(next, ids_.end(), record.id());
      all.push_back(start + (next != ids_.end()
                                 ? next++ - ids_.begin()
                                 : count + families_.at(family(record.property, record.recipe))));
    }
    return all;
  }

 private:
  std::vector<PlannedCase> cases_;
  std::vector<std::string> ids_;
  std::map<std::string, Index> families_;
};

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
  cases_of(options, options.selection, reporter);  // a wrong flag shows before any loading
  const Implementations implementations(options, reporter);
  const std::vector<Backend*>& backends = implementations.backends;
  const Division division(cases_of(options, implementations.selection, reporter));
  Shard shard = options.shard.value_or(Shard{});
  shard.run = division.fingerprint(options, implementations.names);
  if (options.shard) reporter.report().shard = shard;
  const std::vector<PlannedCase> cases = division.share_of(shard);

  const bool by_id = !options.case_ids.empty();
  if (!backends.empty() && !by_id && shard.index == 1 &&
      !references_agree(options.bits.value_or(reference::kDefaultBits), display))
    reporter.add("references", {}, {.error = "the references do not agree with each other"});
  const auto is_known = [&](const std::string& id) { return !reporter.known_reason(id).empty(); };
  Oracle oracle(options.bits, options.form);
  // Only our CPU kernels are known to be safe for that, and MPFR's precision is global.
  const bool concurrently =
      implementations.names == std::vector<std::string>{"cpu"} && !by_id && !options.bits;
  std::vector<std::vector<CaseRecord>> records;
  if (concurrently) {
    records.push_back(run_plan_concurrently(
        cases, [] { return load_backend("cpu"); }, oracle));
  } else {
    records = run_plan(cases, backends, oracle);
  }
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
    display.print("To run one case again, add: --case ID\n");
  return reporter.finish(display);
}

}  // namespace mambacheck
