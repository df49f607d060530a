#include "backends/execute.hpp"
#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/profiles/in_out.hpp"
#include "core/text.hpp"
#include "golden/case_file.hpp"
#include "golden/output_file.hpp"
#include "reference/memory.hpp"

namespace mambacheck {
namespace {

// Runs the backward pass, if the case has one. Returns why it was declined, if it was.
std::string add_gradients(Backend& backend, Case problem, Path path, Execution& execution) {
  if (!problem.sizes.gradients) return {};
  problem.sizes.summed_angle_gradient = false;
  try {
    auto [gradients, contract] = execute(backend, problem, path);
    execution.results.merge(gradients);
    execution.contract = loosest(execution.contract, contract);
    return {};
  } catch (const Declined& declined) {
    return declined.what();
  }
}

}  // namespace

Exit run_command(const Options& options, ProgressDisplay& display) {
  const CaseFile file =
      read_case_file(options.input, options.metadata, PrecisionFrom::declaration_or_inputs);
  blaming(options.input,
          [&] { require_memory(16 * reference::result_count(file.problem), "the run"); });
  const bool in_out = wants_in_out(file.metadata);
  if (in_out) blaming(options.input, [&] { require_in_out(file.problem); });
  const OutputFile output(options.output, options.force);
  const Path path = file.path.value_or(MC_PARALLEL);
  try {
    const std::unique_ptr<Backend> backend = open_backend(options.implementation, options.launch);
    Execution execution = execute(*backend, file.problem.forward(), path);
    const std::string no_gradients = add_gradients(*backend, file.problem, path, execution);
    auto& [results, contract] = execution;
    Archive archive = archive_of(file.problem, path, contract, file.metadata);
    archive.metadata["implementation"] = backend->describe();
    archive.tensors.merge(results);
    if (in_out) archive.tensors = to_in_out(archive.tensors);
    output.write(std::move(archive));
    print_unused(file, display);
    if (!no_gradients.empty())
      display.print(printable("skipped the gradients: " + no_gradients) + "\n");
    display.print(
        printable(fmt::format("wrote {}: {}, {} path, {}", options.output, backend->describe(),
                              name(path), name(file.problem.precision))) +
        "\n");
    return Exit::passed;
  } catch (const Declined& declined) {
    print_error(
        fmt::format("{}: skipped {}: {}", options.implementation, options.input, declined.what()),
        display);
    return Exit::nothing_judged;
  } catch (const BackendFailure& failure) {
    print_error(
        fmt::format("{}: failed on {}: {}", options.implementation, options.input, failure.what()),
        display);
    return Exit::failed;
  }
}

}  // namespace mambacheck
