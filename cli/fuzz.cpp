#include <algorithm>
#include <cstring>

#include "cli/commands.hpp"
#include "cli/implementations.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "fuzz/corpus.hpp"
#include "fuzz/fuzzer.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_./:@+-", c) != nullptr;
  };
  if (std::ranges::all_of(text, plain)) return text;
  std::string quoted;
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return fmt::format("'{}'", quoted);
}

std::string summary(const std::string& name, const FuzzResult& result) {
  std::string text = printable(name) + ": " + render_tally(result.tally);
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
  JsonReport report(options.json, "fuzz", options.selection.seed);
  const Implementations implementations(options, report);
  Tally tally = implementations.tally;
  std::vector<FuzzResult> results;
  if (!implementations.backends.empty())
    results = fuzz(implementations.backends, implementations.selection, options.fuzz_limits);

  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string name = implementations.backends[i]->describe();
    display.print(summary(name, results[i]));
    tally += results[i].tally;
    if (results[i].closest) report.add_cases(name, {&*results[i].closest, 1});
    for (const auto& [found, smallest] : results[i].failures) {
      display.print(fmt::format("\n{}    shrunk from {}\n",
                                render_outcome(smallest.id(), smallest.outcome), found));
      report.add_cases(name, {&smallest, 1});
      const std::string file =
          save_to_corpus(options.corpus.value_or(kDefaultCorpus), smallest, name);
      display.print(printable(fmt::format("    mambacheck replay {} {}",
                                          shell_word(implementations.names[i]), shell_word(file))) +
                    "\n\n");
    }
  }
  display.print(implementations.unavailable + render_tally(tally));
  report.write();
  return exit_status(tally);
}

Exit replay_command(const Options& given, ProgressDisplay& display) {
  Options options = given;
  const std::filesystem::path first = options.files.front();
  if (options.files.size() > 1 && first.extension() != ".json" &&
      !std::filesystem::is_directory(first)) {
    options.implementation = first;
    options.files.erase(options.files.begin());
  }
  for (const std::string& file : options.files) {
    for (const PlannedCase& saved : read_corpus(file)) options.case_ids.push_back(case_id(saved));
  }
  if (options.case_ids.empty()) throw InputError("{}: there is no saved case", join(options.files));
  return check_command(options, display);
}

}  // namespace mambacheck
