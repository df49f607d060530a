#include "golden/golden.hpp"

#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/progress.hpp"
#include "core/text.hpp"
#include "golden/output_file.hpp"
#include "properties/generate.hpp"

namespace mambacheck {
namespace {

reference::Method method_of(const Options& options) {
  return {options.bits.value_or(reference::kDefaultBits), options.form};
}

}  // namespace

Exit golden_compute_command(const Options& options, ProgressDisplay& display) {
  const CaseFile file =
      read_case_file(options.input, options.metadata, PrecisionFrom::declaration_or_inputs);
  const OutputFile output(options.output, options.force);
  // The results that the file had, and their contract, are replaced. Only a flag declares one anew.
  const Contract contract = options.metadata.contains("contract")
                                ? file.contract
                                : default_contract(file.problem.precision);
  const reference::Method method = method_of(options);
  Golden golden = blaming(options.input, [&] {
    return make_golden(file.problem, file.path.value_or(MC_PARALLEL), contract, method,
                       file.metadata);
  });
  output.write(std::move(golden.archive));
  print_unused(file, display);
  display.print(printable(fmt::format(
                    "wrote {}: results at {} bits, stored in f64, with the errors allowed in {}",
                    options.output, method.bits, name(file.problem.precision))) +
                "\n");
  if (!golden.conclusive)
    display.print("those errors swamp the results, so a comparison would be inconclusive\n");
  return Exit::passed;
}

Exit golden_write_command(const Options& options, ProgressDisplay& display) {
  Selection selection = options.selection;
  if (selection.precisions.empty()) selection.precisions = {MC_F32};
  const GoldenSet set = golden_set(selection, options.sizes);
  const std::string left_out = "these cannot have the sizes asked for: " + join(set.left_out);
  if (set.by_file_name.empty()) throw InputError("no golden case fits; {}", left_out);
  if (!set.left_out.empty()) display.print("left out, as " + left_out + "\n");

  const std::filesystem::path folder = options.output;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError("{}: cannot make this folder: {}", options.output, error.message());
  std::vector<std::pair<OutputFile, Recipe>> jobs;
  jobs.reserve(set.by_file_name.size());
  for (const auto& [file_name, recipe] : set.by_file_name)
    jobs.emplace_back(OutputFile(folder / file_name, options.force), recipe);

  Progress progress("cases", std::ssize(jobs));
  Index written = 0;
  for (const auto& [output, recipe] : jobs) {
    Golden golden = make_golden(generate(recipe), recipe.path, default_contract(recipe.precision),
                                method_of(options), {{"case", id(recipe)}});
    if (golden.conclusive) {
      output.write(std::move(golden.archive));
      ++written;
    }
    progress.advance();
  }
  display.print(printable(fmt::format("wrote {} golden cases to {}", written, options.output)) +
                "\n");
  if (written < std::ssize(jobs)) {
    display.print(fmt::format("left out {} whose allowed errors would swamp their results\n",
                              std::ssize(jobs) - written));
  }
  return written > 0 ? Exit::passed : Exit::nothing_judged;
}

}  // namespace mambacheck
