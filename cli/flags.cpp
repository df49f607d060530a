// The command line's flags, and the choice of command.
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "core/choose.hpp"
#include "fuzz/corpus.hpp"

namespace mambacheck {
namespace {

using Command = Exit (*)(const Options&, ProgressDisplay&);
using Texts = std::vector<std::string>;

constexpr const char* kImplementation = "cpu, cuda, the path of a plugin, or file.py:object";
constexpr const char* kGate = "Reports and gating";
constexpr const char* kOpNames = "scan or layer";
constexpr const char* kPathNames = "recurrent, parallel or step";
constexpr const char* kPrecisionNames = "f64, f32, tf32, f16 or bf16";

// CLI::Range lets NaN through.
const CLI::Validator kSeconds(
    [](const std::string& text) {
      const double seconds = parse_number<double>(text).value_or(-1);
      return seconds >= 0 && seconds <= 1e7 ? "" : "expected seconds, from 0 to 1e7";
    },
    "");

class Parser {
 public:
  Parser()
      : app_("Tells whether a Mamba-3 kernel is right, and if not, where it is wrong.",
             "mambacheck") {
    app_.set_version_flag("--version", MAMBACHECK_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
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

  // A flag that may be repeated, or list several values with commas.
  template <class Item, class Parse>
  static CLI::Option* add_list(CLI::App* app, const std::string& flag, std::vector<Item>& items,
                               Parse parse, const char* help) {
    const auto store = [&items, parse, flag](const Texts& texts) {
      for (const std::string& text : texts)
        items.push_back(blaming(flag, [&] { return parse(text); }));
    };
    return app->add_option_function<Texts>(flag, store, help)
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void add_selection(CLI::App* app) {
    Selection& s = options_.selection;
    add_list(
        app, "--profile", s.profiles, [](const std::string& text) { return &parse_profile(text); },
        profile_names().c_str());
    add_list(app, "--op", s.ops, parse_op, kOpNames);
    add_list(app, "--precision", s.precisions, parse_precision, kPrecisionNames);
    app->add_option("--seed", s.seed, "Draws other inputs")->check(CLI::Range(0, 1'000'000'000));
  }

  void add_metadata(CLI::App* app) {
    const std::initializer_list<std::pair<std::string, std::string>> flags = {
        {"profile", profile_names()},
        {"op", kOpNames},
        {"precision", kPrecisionNames},
        {"path", kPathNames},
        {"eps", "Of a layer's norms"},
        {"groups", "Of B and C in a mamba2 layer, whose shapes do not show them"},
        {"prefix", "Before the names of the layer's weights, such as backbone.layers.3.mixer."}};
    for (const auto& [key, help] : flags) add_metadata(app, key, help.c_str());
  }

  void add_metadata(CLI::App* app, const std::string& key, const char* help) {
    app->add_option_function<std::string>(
           "--" + key, [this, key](const std::string& text) { options_.metadata[key] = text; },
           help)
        ->group("In place of the file's metadata");
  }

  void add_contract(CLI::App* app) {
    add_metadata(
        app, "contract",
        "Terms that differ from the precision's, such as phase_error=0,sum_window=64; or default");
  }

  void add_method(CLI::App* app, const char* default_bits) {
    app->add_option_function<int>(
           "--bits", [this](int bits) { options_.bits = bits; },
           fmt::format("The reference's precision; 53 and 106 are the fast ones. Default: {}",
                       default_bits))
        ->check(CLI::Range(reference::kDoubleBits, reference::kMaxBits));
    const auto store = [this](const std::string& text) {
      options_.form =
          text == "parallel" ? reference::FormName::parallel : reference::FormName::complex;
    };
    app->add_option_function<std::string>("--form", store, "The reference's form. Default: complex")
        ->check(CLI::IsMember({"complex", "parallel"}));
  }

  void add_files(CLI::App* app) {
    app->add_option("FILE", options_.input,
                    "A safetensors or .npz file with the inputs, or a folder of .npy files")
        ->required();
    app->add_option("-o,--output", options_.output, "The file to write")->required();
    app->add_flag("--force", options_.force, "Replaces a file that mambacheck did not write");
    add_layout(app, "Default: that of FILE");
    add_metadata(app);
  }

  void add_layout(CLI::App* app, const char* fallback) {
    app->add_option_function<std::string>(
           "--layout", [this](const std::string& text) { options_.metadata["layout"] = text; },
           fmt::format("Writes a mamba1 layer's weights [out, in], or [in, out]. {}", fallback))
        ->check(CLI::IsMember({"usual", "in-out"}));
  }

  void add_launch(CLI::App* app) {
    app->add_option("--timeout", options_.launch.timeout,
                    "Seconds after which a call of a plugin or of Python code has hung; 0 is never")
        ->check(kSeconds)
        ->capture_default_str();
    app->add_flag("--in-process", options_.launch.in_process,
                  "Loads a plugin into this process, for a debugger; a crash then ends the run");
  }

  static void add_gate_file(CLI::App* app, const char* flag, std::string& file, const char* help) {
    // An unset variable in a script must not turn a gate off.
    const auto named = [](const std::string& text) -> std::string {
      return text.empty() ? "expected the name of a file" : "";
    };
    app->add_option(flag, file, help)->type_name("FILE")->check(named)->group(kGate);
  }

  void add_report(CLI::App* app) {
    ReportOptions& r = options_.report;
    add_gate_file(app, "--json", r.json, "Also writes every record to this file");
    add_gate_file(app, "--junit", r.junit, "The same as JUnit XML");
    add_gate_file(app, "--markdown", r.markdown, "A summary in Markdown");
    add_gate_file(app, "--html", r.html, "One page that works offline");
    add_gate_file(app, "--known-failures", r.known_failures,
                  "Lines of 'PATTERN  # reason', for cases that are expected to fail");
  }

  void add_baseline(CLI::App* app) {
    add_gate_file(app, "--baseline", options_.report.baseline,
                  "An earlier --json; fails if accuracy or a passing case is lost");
  }

  void add_filters(CLI::App* app) {
    app->add_option("--match", options_.report.match, "Only ids that fit, such as '*/step/bf16/*'")
        ->type_name("PATTERN")
        ->allow_extra_args(false);
    app->add_option("--exclude", options_.report.exclude, "Leaves out ids that fit")
        ->type_name("PATTERN")
        ->allow_extra_args(false);
  }

  void add_shard(CLI::App* app) {
    const auto store = [this](const std::string& text) {
      const auto parts = split(text, '/');
      const int index = parse_number<int>(parts.front()).value_or(0);
      const int count = parse_number<int>(parts.back()).value_or(0);
      if (parts.size() != 2 || index < 1 || index > count)
        throw InputError("--shard: expected i/n with i from 1 to n, not '{}'", text);
      options_.shard = {index, count};
    };
    app->add_option_function<std::string>("--shard", store,
                                          "Runs part i of n, from 1; report merges the parts")
        ->type_name("i/n")
        ->excludes("--baseline")
        ->group(kGate);
  }

  void add_stored_reports() {
    CLI::App* app =
        add_command(app_, "report", "Renders a stored report, or merges shards", report_command);
    app->add_option("FILE", options_.report.stored, "What --json wrote: one run, or all its shards")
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

  void add_properties(CLI::App* app) {
    add_list(app, "--path", options_.selection.paths, parse_path, kPathNames);
    Texts names;
    for (const Property& property : properties()) names.emplace_back(property.name);
    add_list(
        app, "--property", options_.selection.properties,
        [](const std::string& text) { return &parse_property(text); }, join(names).c_str());
  }

  void add_corpus(CLI::App* app, const char* help) {
    app->add_option_function<std::string>(
        "--corpus", [this](const std::string& path) { options_.corpus = path; },
        fmt::format("{}. Default: {}", help, kDefaultCorpus));
  }

  void add_fuzz() {
    CLI::App* app = add_command(
        app_, "fuzz", "Searches random cases, and shrinks and saves failures", fuzz_command);
    app->add_option("IMPL", options_.implementation,
                    fmt::format("{}. Default: the built-in kernels", kImplementation));
    CLI::Option* time =
        app->add_option("--time", options_.fuzz_limits.seconds, "In seconds. Default: 60")
            ->check(kSeconds);
    app->add_option_function<Index>(
           "--cases", [this](Index count) { options_.fuzz_limits.cases = count; },
           "So many, however long they take")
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
                     "An IMPL if you like, then files that fuzz saved, or folders of them")
        ->required();
    add_launch(replay);
    add_report(replay);
    add_baseline(replay);
    add_filters(replay);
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
    app->add_option("--time", options_.bench_seconds, "Seconds for each case. Default: 1")
        ->check(kSeconds);
    add_launch(app);
  }

  void add_mutants() {
    CLI::App* app = add_command(app_, "mutants", "Shows which check catches which seeded fault",
                                mutants_command);
    app->add_option("NAME", options_.mutants, "Only these mutants");
    add_selection(app);
    add_properties(app);
    app->add_flag("--kills-only", options_.kills_only, "Leaves out the usual criteria");
    app->add_flag("-v,--verbose", options_.verbose, "Shows the case that catches each");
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
                                         "Runs only the case with this id, at any sizes")
                             ->allow_extra_args(false);
    for (const char* other : {"--profile", "--op", "--precision", "--path", "--property", "--seed",
                              "--full", "--corpus"})
      by_id->excludes(other);
    app->add_flag("-v,--verbose", options_.verbose, "Shows every case");
    add_filters(app);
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
            ->check(CLI::ExistingPath.description(""));
    app->add_flag("--allow-missing", options_.allow_missing,
                  "Judges the results that are there; otherwise a missing one fails")
        ->needs(results);
    add_metadata(app);
    add_contract(app);
    add_filters(app);
    add_report(app);
    add_baseline(app);
    add_method(app, kSufficient);
  }

  void add_run() {
    CLI::App* app = add_command(
        app_, "run", "Runs an implementation on a file's inputs, ready for verify", run_command);
    app->add_option("IMPL", options_.implementation, kImplementation)->required();
    add_launch(app);
    add_files(app);
  }

  void add_intermediates(CLI::App* app) {
    app->add_flag("--intermediates", options_.intermediates,
                  "Adds values from inside the reference, such as alpha, beta and gamma");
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
        write->add_option("--case", options_.case_ids, "Writes only the case with this id")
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

  static constexpr const char* kSufficient = "106 for f64, and 53 for the rest";

  CLI::App app_;
  Options options_;
  Command command_ = nullptr;
};

}  // namespace

Exit run_command_line(int argc, char** argv, ProgressDisplay& display) {
  return Parser().run(argc, argv, display);
}

}  // namespace mambacheck
