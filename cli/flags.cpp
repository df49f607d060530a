// The commands, and which flags each takes.
#include "cli/flag_groups.hpp"
#include "cli/help.hpp"

namespace mambacheck {
namespace {

using Command = Exit (*)(const Options&, ProgressDisplay&);

class Parser : FlagGroups {
 public:
  Parser()
      : app_("Tells whether a Mamba-3, -2 or -1 kernel is right, and if not, what is wrong.",
             "mambacheck") {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.set_version_flag("--version", MAMBACHECK_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "A LIST has commas, as in --precision f32,bf16.\n"
        "Exit status: 0 passed; 1 something failed; 2 bad usage or input; 3 nothing could be "
        "judged.");
    add_check();
    add_verify();
    add_run();
    add_golden();
    add_fuzz();
    add_stored_reports();
    add_mutants();
    add_bench();
    add_descriptions();
  }

  Exit run(int argc, char** argv, ProgressDisplay& display) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? Exit::passed : Exit::bad_input;
    }
    if (command_ != nullptr) return command_(options_, display);
    display.print(app_.help(), stderr);
    return Exit::bad_input;
  }

 private:
  CLI::App* add_command(CLI::App& parent, const char* name, const char* help, Command command) {
    return parent.add_subcommand(name, help)->callback([this, command] { command_ = command; });
  }

  void add_stored_reports() {
    CLI::App* app = add_command(app_, "report",
                                "Renders stored reports, merges shards, compares with a baseline",
                                report_command);
    app->add_option(
           "FILE", options_.report.stored,
           "What --json wrote: one run or all its shards, and any runs of mutants and bench")
        ->required();
    add_report(app);
    add_baseline(app);
  }

  void add_descriptions() {
    CLI::App* tensors =
        add_command(app_, "tensors", "Lists the tensors of a profile's call", tensors_command);
    add_metadata(tensors, "profile", profile_names().c_str());
    add_metadata(tensors, "op", kOpNames);
    add_metadata(tensors, "precision", kPrecisionNames);
    add_metadata(tensors, "groups", "Of B and C");
    for (CLI::Option* option : tensors->get_options()) option->group("Options");
    tensors->get_option("--profile")->required();
    CLI::Option* sizes = tensors->add_option(
        "--sizes", options_.size_words, "As in a case id, such as T64,H8,N128,P64,S32,R4,gate");
    tensors->add_option("--shape", options_.shapes, "Of each input instead, such as V=2x100x4x64")
        ->excludes(sizes);
    tensors->add_flag("--json", options_.as_json, "Prints JSON");
    add_selection(
        add_command(app_, "properties", "Lists the properties that apply", properties_command));
  }

  void add_fuzz() {
    CLI::App* app = add_command(
        app_, "fuzz", "Searches random cases, and shrinks and saves failures", fuzz_command);
    app->add_option("IMPL", options_.implementation,
                    fmt::format("{}. Default: the built-in kernels", kImplementation));
    CLI::Option* time = app->add_option("--time", options_.fuzz_limits.seconds, "Default: 60")
                            ->type_name("SECONDS")
                            ->check(kSeconds);
    app->add_option_function<Index>(
           "--cases", [this](Index count) { options_.fuzz_limits.cases = count; },
           "So many, however long they take, in place of --time")
        ->check(CLI::Range(Index{1}, Index{1} << 40))
        ->excludes(time);
    add_selection(app);
    add_properties(app);
    add_corpus(app, "The folder to save failures to");
    add_launch(app);
    add_report(app);

    CLI::App* replay = add_command(app_, "replay", "Runs saved cases again", replay_command);
    replay
        ->add_option("FILE", options_.files,
                     "An IMPL, unless it is the built-in kernels; then files that fuzz saved, or "
                     "folders of them")
        ->required();
    add_launch(replay);
    add_report(replay);
    add_baseline(replay);
    add_filters(replay, kCasePattern);
  }

  void add_bench() {
    CLI::App* app = add_command(app_, "bench", "Times implementations side by side, once they pass",
                                bench_command);
    app->add_option("IMPL", options_.rivals,
                    fmt::format("Each is {}. Default: the built-in kernels", kImplementation));
    add_selection(app);
    add_list(app, "--path", options_.selection.paths, parse_path, kPathNames);
    app->add_option("--sizes", options_.size_words,
                    "As in a case id, such as b8,T512,R4; with grad, the backward pass. The rest "
                    "is as in a small published model");
    app->add_option("--time", options_.bench_seconds, "For each case. Default: 1")
        ->type_name("SECONDS")
        ->check(kSeconds);
    add_launch(app);
    add_formats(app);
  }

  void add_mutants() {
    CLI::App* app = add_command(app_, "mutants", "Shows which check catches which seeded fault",
                                mutants_command);
    app->add_option("NAME", options_.mutants, "Only these mutants");
    add_selection(app);
    add_properties(app);
    app->add_flag("--kills-only", options_.kills_only,
                  "Does not also try the usual tolerances, such as allclose");
    app->add_flag("-v,--verbose", options_.verbose, "Shows the case that catches each");
    add_formats(app);
  }

  void add_check() {
    CLI::App* app =
        add_command(app_, "check", "Checks every property, on every path", check_command);
    app->add_option("IMPL", options_.implementation,
                    fmt::format("{}. Default: the built-in kernels", kImplementation));
    add_selection(app);
    add_properties(app);
    app->add_flag("--full", options_.selection.full,
                  "Adds the long cases, such as 100,000 single steps");
    add_corpus(app, "Saved cases to run as well");
    CLI::Option* by_id = app->add_option("--case", options_.case_ids,
                                         "Runs only the case with this id, at any sizes, in place "
                                         "of the flags above. May be repeated")
                             ->type_name("ID")
                             ->allow_extra_args(false);
    for (const char* other : {"--profile", "--op", "--precision", "--path", "--property", "--seed",
                              "--full", "--corpus"})
      by_id->excludes(other);
    app->add_flag("-v,--verbose", options_.verbose, "Shows every case");
    add_filters(app, kCasePattern);
    add_launch(app);
    add_report(app);
    add_baseline(app);
    add_shard(app);
    add_method(app, kSufficient);
  }

  void add_verify() {
    CLI::App* app = add_command(app_, "verify", "Judges recorded results against the references",
                                verify_command);
    app->add_option("FILE", options_.files,
                    "Safetensors or .npz files, folders of them or of .npy files, or golden sets")
        ->required();
    CLI::Option* results =
        app->add_option("--results", options_.results,
                        "The folder with your results for those cases, under their names")
            ->type_name("DIR")
            ->check(CLI::ExistingPath.description(""));
    app->add_flag("--allow-missing", options_.allow_missing,
                  "Judges the results that are there; otherwise a missing one fails")
        ->needs(results);
    add_metadata(app);
    add_contract(app);
    add_filters(app, "Only files whose paths fit, such as '*_scan_*'");
    add_report(app);
    add_baseline(app);
    add_shard(app);
    add_method(app, kSufficient);
  }

  void add_run() {
    CLI::App* app = add_command(
        app_, "run", "Runs an implementation on a file's inputs, ready for verify", run_command);
    app->add_option("IMPL", options_.implementation, kImplementation)->required();
    add_launch(app);
    add_files(app);
  }

  void add_set_contents(CLI::App* app) {
    const auto store_format = [this](const std::string& text) {
      options_.container = text == "npy"   ? Container::npy
                           : text == "raw" ? Container::raw
                                           : Container::safetensors;
    };
    app->add_option_function<std::string>("--format", store_format, "Default: safetensors")
        ->check(CLI::IsMember({"safetensors", "npy", "raw"}));
    add_intermediates(app);
    app->add_flag("--gradients", options_.set.gradients, "Adds cases with a backward pass");
    const auto store_lacking = [this](const Texts& texts) {
      const auto has = [&](const char* text) { return std::ranges::count(texts, text) > 0; };
      options_.set.lacking = {has("packing"), has("states"), has("mimo"), has("outnorm")};
    };
    app->add_option_function<Texts>("--without", store_lacking, "What your port does not have")
        ->check(CLI::IsMember({"packing", "states", "mimo", "outnorm"}))
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void add_golden() {
    CLI::App* golden = app_.add_subcommand("golden", "Writes the reference's results to files")
                           ->require_subcommand(1);
    CLI::App* compute = add_command(
        *golden, "compute", "Adds the reference's results to your inputs", golden_compute_command);
    add_files(compute);
    add_contract(compute);
    add_intermediates(compute);
    add_method(compute, "128");

    CLI::App* write = add_command(
        *golden, "write", "Writes a set of golden cases; in f32 unless told", golden_write_command);
    write->add_option("DIR", options_.output, "The folder to write to")->required();
    write->add_flag("--force", options_.force, "Replaces files that mambacheck did not write");
    add_selection(write);
    add_set_contents(write);
    add_layout(write, "Default: usual");
    add_method(write, "128");
    CLI::Option* by_id =
        write
            ->add_option(
                "--case", options_.case_ids,
                "Writes only the case with this id, in place of the flags for cases and sizes")
            ->type_name("ID")
            ->allow_extra_args(false);
    for (const char* other :
         {"--profile", "--op", "--precision", "--seed", "--gradients", "--without"})
      by_id->excludes(other);
    const std::initializer_list<std::pair<char, const char*>> sizes = {
        {'b', "batch"},       {'T', "length"},     {'H', "heads"},  {'G', "groups"},
        {'N', "state-size"},  {'P', "head-width"}, {'R', "rank"},   {'S', "pairs"},
        {'d', "model-width"}, {'K', "conv-width"}, {'r', "dt-rank"}};
    for (const auto& size : sizes) {
      const auto store = [this, letter = size.first](int value) {
        options_.set.sizes.push_back({letter, value});
      };
      write->add_option_function<int>(fmt::format("-{},--{}", size.first, size.second), store)
          ->check(CLI::Range(size.first == 'S' ? 0 : 1, 1 << 30).description(""))
          ->excludes(by_id)
          ->group("Sizes, in place of each case's own");
    }
  }

  static constexpr const char* kCasePattern = "Only cases whose ids fit, such as '*/step/bf16/*'";
  static constexpr const char* kSufficient = "106 for f64, and 53 for the rest";

  CLI::App app_;
  Command command_ = nullptr;
};

}  // namespace

Exit run_command_line(int argc, char** argv, ProgressDisplay& display) {
  return Parser().run(argc, argv, display);
}

}  // namespace mambacheck
