// The flags that several commands share. All in a header, since CLI11 is slow to compile twice.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "core/choose.hpp"
#include "fuzz/corpus.hpp"

namespace mambacheck {

using Texts = std::vector<std::string>;

inline constexpr const char* kImplementation = "cpu, cuda, the path of a plugin, or file.py:object";
inline constexpr const char* kGate = "Reports and gating";
inline constexpr const char* kOpNames = "scan or layer";
inline constexpr const char* kPathNames = "recurrent, parallel or step";
inline constexpr const char* kPrecisionNames = "f64, f32, tf32, f16 or bf16";

// CLI::Range lets NaN through.
inline const CLI::Validator kSeconds(
    [](const std::string& text) {
      const double seconds = parse_number<double>(text).value_or(-1);
      return seconds >= 0 && seconds <= 1e7 ? "" : "expected seconds, from 0 to 1e7";
    },
    "");

class FlagGroups {
 protected:
  // A flag that may be repeated, or list several values with commas.
  template <class Item, class Parse>
  static CLI::Option* add_list(CLI::App* app, const std::string& flag, std::vector<Item>& items,
                               Parse parse, const char* help) {
    const auto store = [&items, parse, flag](const Texts& texts) {
      for (const std::string& text : texts)
        items.push_back(blaming(flag, [&] { return parse(text); }));
    };
    return app->add_option_function<Texts>(flag, store, help)
        ->type_name("LIST")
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
    app->add_option("--seed", s.seed, "Draws other inputs. Default: 0")
        ->type_name("INT")
        ->check(CLI::Range(0, 1'000'000'000));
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
    app->add_option("-o,--output", options_.output, "The file to write")
        ->type_name("FILE")
        ->required();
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
    app->add_option(
           "--timeout", options_.launch.timeout,
           fmt::format(
               "After which a call of a plugin or of Python code has hung; 0 is never. Default: {}",
               options_.launch.timeout))
        ->type_name("SECONDS")
        ->check(kSeconds);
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

  void add_formats(CLI::App* app) {
    ReportOptions& r = options_.report;
    add_gate_file(app, "--json", r.json, "Also writes every record to this file");
    add_gate_file(app, "--junit", r.junit, "The same as JUnit XML");
    add_gate_file(app, "--markdown", r.markdown, "A summary in Markdown");
    add_gate_file(app, "--html", r.html, "One page that works offline");
  }

  void add_report(CLI::App* app) {
    add_formats(app);
    add_gate_file(app, "--known-failures", options_.report.known_failures,
                  "Lines of 'PATTERN  # reason', for cases that are expected to fail");
  }

  void add_baseline(CLI::App* app) {
    add_gate_file(app, "--baseline", options_.report.baseline,
                  "An earlier --json; fails if accuracy or a passing case is lost");
  }

  void add_filters(CLI::App* app, const char* help) {
    app->add_option("--match", options_.report.match, help)
        ->type_name("PATTERN")
        ->allow_extra_args(false);
    app->add_option("--exclude", options_.report.exclude,
                    "Leaves out those that fit. Both may be repeated")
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
           fmt::format("{}. Default: {}", help, kDefaultCorpus))
        ->type_name("DIR");
  }

  void add_intermediates(CLI::App* app) {
    app->add_flag("--intermediates", options_.intermediates,
                  "Adds values from inside the reference, such as alpha, beta and gamma");
  }

  Options options_;
};

}  // namespace mambacheck
