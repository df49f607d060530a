#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "fuzz/corpus.hpp"
#include "fuzz/fuzzer.hpp"
#include "properties/diagnosis/paths.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

Counts counts_of(const FuzzResult& result) {
  Counts counts;
  for (const Verdict verdict : kVerdicts) counts[status_of(verdict)] = result.tally[verdict];
  counts[Status::known] = static_cast<int>(result.expected.size());
  counts[Status::fail] -= counts[Status::known];
  return counts;
}

// Only a few of the cases get an entry, but all are counted.
void add_result(const std::string& impl, Backend& backend, const FuzzResult& result,
                Reporter& reporter) {
  Counts& unrecorded = reporter.report().unrecorded;
  for (const Verdict verdict : kVerdicts) unrecorded[status_of(verdict)] += result.tally[verdict];
  const auto add = [&](const CaseRecord& record) {
    --unrecorded[status_of(record.outcome.verdict())];
    reporter.add_case(impl, backend, record);
  };
  if (result.closest) add(*result.closest);
  for (const FuzzFailure& failure : result.failures) add(failure.smallest);
  for (const CaseRecord& record : result.expected) add(record);
}

void diagnose_failures(Backend& backend, FuzzResult& result) {
  Oracle oracle;
  for (FuzzFailure& failure : result.failures)
    diagnose_paths(backend, {&failure.smallest, 1}, oracle);
}

std::string summary(const std::string& name, const FuzzResult& result) {
  std::string text = fmt::format("{}: {}\n", printable(name), to_string(counts_of(result)));
  if (result.closest) {
    text +=
        fmt::format("  the worst error of a case that did not fail is {:.2f} of its limit: {}\n",
                    result.closest->outcome.decisive()->worst().ratio, result.closest->id());
  }
  for (const auto& [reason, count] : result.skips)
    text += printable(fmt::format("  skipped ({}): {}", count, reason)) + "\n";
  return text;
}

}  // namespace

Exit fuzz_command(const Options& options, ProgressDisplay& display) {
  const std::string corpus = options.corpus.value_or(kDefaultCorpus);
  if (std::filesystem::exists(corpus) && !std::filesystem::is_directory(corpus))
    throw InputError("{}: expected a folder to save failures to", corpus);
  Reporter reporter(options.report, start_report("fuzz", options.selection.seed));
  const Implementations implementations(options, reporter);
  FuzzLimits limits = options.fuzz_limits;
  limits.is_expected = [&](const std::string& id) { return !reporter.known_reason(id).empty(); };
  std::vector<FuzzResult> results;
  if (!implementations.backends.empty())
    results = fuzz(implementations.backends, implementations.selection, limits);

  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = implementations.names[i];
    display.print(summary(name, results[i]));
    diagnose_failures(*implementations.backends[i], results[i]);
    add_result(name, *implementations.backends[i], results[i], reporter);
    for (const auto& [found, smallest] : results[i].failures) {
      display.print(fmt::format("\n{}    shrunk from {}\n",
                                render_outcome(smallest.id(), smallest.outcome), found));
      const std::string file = save_to_corpus(corpus, smallest, name);
      display.print(printable(fmt::format("    mambacheck replay {} {}", shell_word(name),
                                          shell_word(file))) +
                    "\n\n");
    }
  }
  display.print(implementations.unavailable);
  return reporter.finish(display);
}

Exit replay_command(const Options& options, ProgressDisplay& display) {
  Options replay = options;
  const std::filesystem::path first = replay.files.front();
  if (replay.files.size() > 1 && first.extension() != ".json" &&
      !std::filesystem::is_directory(first)) {
    replay.implementation = first;
    replay.files.erase(replay.files.begin());
  }
  for (const std::string& file : replay.files) {
    for (const PlannedCase& saved : read_corpus(file)) replay.case_ids.push_back(case_id(saved));
  }
  if (replay.case_ids.empty()) throw InputError("{}: there is no saved case", join(replay.files));
  return check_command(replay, display);
}

}  // namespace mambacheck
