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
                       file.metadata, {.intermediates = options.intermediates});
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
  SetRequest request = options.set;
  request.in_out = wants_in_out(options.metadata);
  const GoldenSet set =
      options.case_ids.empty() ? golden_set(selection, request) : golden_set(options.case_ids);
  const std::string left_out = "these cannot have the sizes asked for: " + join(set.left_out);
  if (set.by_name.empty()) throw InputError("no golden case fits; {}", left_out);
  if (!set.left_out.empty()) display.print("left out, as " + left_out + "\n");

  std::set<std::string> names;
  for (const auto& item : set.by_name) names.insert(item.first);
  SetWriter writer(options.output, options.container, names, options.force);
  const GoldenContents contents{!options.set.lacking.states, options.intermediates, true};
  Progress progress("cases", std::ssize(names));
  Index written = 0;
  for (const auto& [case_name, recipe] : set.by_name) {
    Metadata metadata = options.metadata;
    metadata["case"] = id(recipe);
    const Golden golden =
        make_golden(generate(recipe), recipe.path, default_contract(recipe.precision),
                    method_of(options), metadata, contents);
    if (golden.conclusive) {
      writer.add(case_name, golden);
      ++written;
    }
    progress.advance();
  }
  const Index kept = writer.commit() - written;
  display.print(printable(fmt::format("wrote {} golden cases to {}", written, options.output)) +
                "\n");
  if (kept > 0) display.print(fmt::format("kept {} that were there before\n", kept));
  if (written < std::ssize(names)) {
    display.print(fmt::format("left out {} whose allowed errors would swamp their results\n",
                              std::ssize(names) - written));
  }
  return written > 0 ? Exit::passed : Exit::nothing_judged;
}

}  // namespace mambacheck
