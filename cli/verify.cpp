#include <algorithm>

#include "cli/reporter.hpp"
#include "cli/shards.hpp"
#include "core/error.hpp"
#include "core/gradients.hpp"
#include "core/progress.hpp"
#include "core/text.hpp"
#include "golden/results.hpp"
#include "properties/diagnosis/diagnose.hpp"
#include "properties/judge.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

Outcome verify(const CaseFile& file, const Options& options, Diagnoser& diagnoser) {
  Outcome outcome{.contract = changed_terms(file.contract)};
  if (!file.results.empty()) {
    Oracle oracle(options.bits, options.form);
    for (const Case& pass : file.problem.passes()) {
      const auto recorded = [&](const TensorSpec& spec) {
        return file.results.contains(spec.name);
      };
      if (std::ranges::none_of(pass.layout(), recorded)) continue;
      const reference::Expectation& expectation = oracle.expect(pass, file.contract);
      outcome.add(judge(expectation, file.results));
      if (outcome.verdict() == Verdict::fail && !outcome.diagnosis)
        outcome.diagnosis = diagnoser.diagnose(pass, expectation, file.results, file.extras);
    }
  }
  if (outcome.findings.empty()) {
    outcome.skipped = "it has no result to judge; expected the tensor 'out', or a final state";
  } else if (!file.results.contains("out")) {
    outcome.notes.push_back(
        fmt::format("it has no tensor 'out', so only {} were judged",
                    file.problem.sizes.gradients ? "its other results" : "states"));
  }
  if (const auto missing = missing_gradients(file.problem, file.results);
      !missing.empty() && options.results.empty())
    outcome.notes.push_back("not in the file, and so not judged: " + join(missing));
  if (outcome.verdict() == Verdict::inconclusive && outcome.doubtful()->swamped > 0 &&
      file.contract.sum_window > 0) {
    outcome.notes.emplace_back(
        "if the kernel loses no accuracy to running sums, as a recurrent one does not, say so with "
        "--contract sum_window=0");
  }
  if (!file.unused.empty()) outcome.notes.push_back(unused_note(file, "judged"));
  if (options.results.empty() && file.metadata.contains("bits"))
    outcome.notes.emplace_back("these are the reference's own results; give yours with --results");
  return outcome;
}

// A missing result is never a pass.
void add_missing(const CaseFile& file, const std::string& places, bool allowed, Outcome& outcome) {
  if (file.missing.empty()) return;
  const std::string text = fmt::format("no result for {} in {}",
                                       file.results.empty() ? "it" : join(file.missing), places);
  if (!allowed) {
    outcome.skipped.clear();
    outcome.error = text + "; --allow-missing judges what is there";
  } else if (file.results.empty()) {
    outcome.skipped = text;
  } else {
    outcome.notes.push_back("not judged: " + text);
  }
}

std::string title(const std::string& source, const CaseFile& file) {
  const Case& problem = file.problem;
  return fmt::format("{}  ({} {}, {}{}{}; {})", source, problem.profile->name, name(problem.op),
                     name(problem.precision), file.path ? ", " : "",
                     file.path ? name(*file.path) : "", to_string(problem.sizes));
}

std::string replay_line(const Options& options, const Source& source) {
  const bool named = std::ranges::count(options.files, source.title) > 0;
  std::vector<std::string> words = {"mambacheck", "verify"};
  if (named) {
    words.push_back(source.title);
  } else {
    words.insert(words.end(), options.files.begin(), options.files.end());
    words.insert(words.end(), {"--match", source.title});
  }
  if (!options.results.empty()) words.insert(words.end(), {"--results", options.results});
  if (options.allow_missing) words.emplace_back("--allow-missing");
  for (const auto& [key, value] : options.metadata) words.insert(words.end(), {"--" + key, value});
  std::ranges::transform(words, words.begin(), shell_word);
  return join(words, " ");
}

Labels labels(const CaseFile& file) {
  const Case& problem = file.problem;
  return {{"profile", std::string(problem.profile->name)},
          {"op", std::string(name(problem.op))},
          {"path", std::string(file.path ? name(*file.path) : "")},
          {"precision", std::string(name(problem.precision))},
          {"sizes", to_string(problem.sizes)}};
}

// The positions of the files that this run judges.
std::vector<Index> share_of_files(const Options& options, const std::vector<Source>& files,
                                  Report& report) {
  std::vector<std::string> flags = {options.results, options.allow_missing ? "some" : "all"},
                           titles;
  for (const auto& [key, value] : options.metadata) flags.insert(flags.end(), {key, value});
  std::ranges::transform(files, std::back_inserter(titles), &Source::title);
  const Shard shard = take_shard(options, join(flags), titles, report);
  if (shard.count > std::ssize(files))
    throw InputError("--shard: these files make at most {} shards", files.size());
  std::vector<Index> share;
  for (Index i = 0; i < std::ssize(files); ++i) {
    if (shard_for(i, shard) == shard.index) share.push_back(i);
  }
  return share;
}

}  // namespace

Exit verify_command(const Options& options, ProgressDisplay& display) {
  std::vector<Source> files = sources_in(options.files);
  std::optional<ResultsFolder> results;
  if (!options.results.empty()) results.emplace(options.results, files);
  Reporter reporter(options.report, start_report("verify", {}));
  std::erase_if(files, [&](const Source& source) { return !reporter.wants(source.title); });
  if (files.empty()) throw InputError("no file matches these flags");
  const std::vector<Index> share = share_of_files(options, files, reporter.report());
  Progress progress("files", std::ssize(share));
  Diagnoser diagnoser;
  std::vector<std::string>& unreadable = reporter.report().unreadable;
  for (const Index position : share) {
    const Source& source = files[position];
    try {
      const CaseFile file = blaming(source.title, [&] {
        return results ? results->read(source, options.metadata)
                       : interpret(source.read(), options.metadata, PrecisionFrom::declaration);
      });
      Outcome outcome = blaming(source.title, [&] { return verify(file, options, diagnoser); });
      if (results) add_missing(file, results->places(source), options.allow_missing, outcome);
      display.print(
          render_outcome(title(source.title, file), outcome, reporter.known_reason(source.title)));
      Labels all = labels(file);
      if (outcome.verdict() == Verdict::fail)
        all.emplace_back("replay", replay_line(options, source));
      reporter.add(source.title, all, outcome, position);
    } catch (const InputError& error) {
      print_error(unreadable.emplace_back(error.what()), display);
    } catch (const std::bad_alloc&) {
      print_error(unreadable.emplace_back(source.title + ": out of memory"), display);
    }
    progress.advance();
  }
  const bool any_read = unreadable.size() < share.size();
  if (any_read) display.print("\n");
  const Exit status = reporter.finish(display);
  if (any_read && !unreadable.empty()) {
    print_error(fmt::format("{} of {} files could not be judged", unreadable.size(), share.size()),
                display);
  }
  return status;
}

}  // namespace mambacheck
