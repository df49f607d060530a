#include <algorithm>

#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/gradients.hpp"
#include "core/progress.hpp"
#include "core/text.hpp"
#include "golden/results.hpp"
#include "properties/diagnosis/diagnose.hpp"
#include "properties/judge.hpp"
#include "reports/json.hpp"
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

JsonReport::Labels labels(const CaseFile& file) {
  const Case& problem = file.problem;
  return {{"profile", std::string(problem.profile->name)},
          {"op", std::string(name(problem.op))},
          {"path", std::string(file.path ? name(*file.path) : "")},
          {"precision", std::string(name(problem.precision))},
          {"sizes", to_string(problem.sizes)}};
}

}  // namespace

Exit verify_command(const Options& options, ProgressDisplay& display) {
  const std::vector<Source> files = sources_in(options.files);
  std::optional<ResultsFolder> results;
  if (!options.results.empty()) results.emplace(options.results, files);
  JsonReport report(options.json, "verify");
  Progress progress("files", std::ssize(files));
  Tally tally;
  Diagnoser diagnoser;
  Index unreadable = 0;
  for (const Source& source : files) {
    try {
      const CaseFile file = blaming(source.title, [&] {
        return results ? results->read(source, options.metadata)
                       : interpret(source.read(), options.metadata, PrecisionFrom::declaration);
      });
      Outcome outcome = blaming(source.title, [&] { return verify(file, options, diagnoser); });
      if (results) add_missing(file, results->places(source), options.allow_missing, outcome);
      display.print(render_outcome(title(source.title, file), outcome));
      report.add(source.title, labels(file), outcome);
      tally.add(outcome.verdict());
    } catch (const InputError& error) {
      print_error(error.what(), display);
      report.add_unreadable(error.what());
      ++unreadable;
    }
    progress.advance();
  }
  if (unreadable < std::ssize(files)) {
    display.print(fmt::format("\n{}", render_tally(tally)));
    if (unreadable > 0)
      print_error(fmt::format("{} of {} files could not be judged", unreadable, files.size()),
                  display);
  }
  report.write();
  return unreadable > 0 ? Exit::bad_input : exit_status(tally);
}

}  // namespace mambacheck
