// The commands, apart from the parsing of their flags.
#pragma once

#include <optional>

#include "backends/open.hpp"
#include "fuzz/fuzzer.hpp"
#include "golden/case_file.hpp"
#include "golden/golden_set.hpp"
#include "golden/set_writer.hpp"
#include "reports/progress_display.hpp"
#include "reports/report.hpp"

namespace mambacheck {

enum class Exit : std::uint8_t { passed = 0, failed = 1, bad_input = 2, nothing_judged = 3 };

struct ReportOptions {
  std::string json, junit, markdown, html;  // the files to write
  std::string known_failures, baseline;
  std::vector<std::string> stored;          // the reports that `report` reads
  std::vector<std::string> match, exclude;  // patterns on ids
};

// What the flags said. Each command reads the part that it has flags for.
struct Options {
  std::string implementation;
  std::vector<std::string> rivals;  // that bench times, in place of the one
  LaunchOptions launch;
  ReportOptions report;
  std::optional<Shard> shard;
  std::vector<std::string> files;
  std::string input, output;
  bool force = false, verbose = false;
  Metadata metadata;  // in place of a file's
  Selection selection;
  std::vector<std::string> case_ids;
  SetRequest set;
  Container container = Container::safetensors;
  bool intermediates = false;
  std::string results;  // the user's, for the cases that are verified
  bool allow_missing = false;
  std::string size_words;
  std::vector<std::string> shapes;
  bool as_json = false;
  std::optional<std::string> corpus;
  FuzzLimits fuzz_limits;
  std::vector<std::string> mutants;
  bool kills_only = false;
  double bench_seconds = 1;
  std::optional<int> bits;
  reference::FormName form = reference::FormName::complex;
};

// Each throws InputError.
Exit run_command_line(int argc, char** argv, ProgressDisplay& display);
Exit check_command(const Options& options, ProgressDisplay& display);
Exit verify_command(const Options& options, ProgressDisplay& display);
Exit fuzz_command(const Options& options, ProgressDisplay& display);
Exit replay_command(const Options& options, ProgressDisplay& display);
Exit report_command(const Options& options, ProgressDisplay& display);
Exit mutants_command(const Options& options, ProgressDisplay& display);
Exit bench_command(const Options& options, ProgressDisplay& display);
Exit run_command(const Options& options, ProgressDisplay& display);
Exit golden_compute_command(const Options& options, ProgressDisplay& display);
Exit golden_write_command(const Options& options, ProgressDisplay& display);
Exit tensors_command(const Options& options, ProgressDisplay& display);
Exit properties_command(const Options& options, ProgressDisplay& display);

// Such as "not used, and not judged: a, b". A checkpoint has hundreds, so only the first are named.
std::string unused_note(const CaseFile& file, std::string_view and_not);
// A misspelt optional tensor would change the result unnoticed.
void print_unused(const CaseFile& file, ProgressDisplay& display);

// To standard error.
void print_error(std::string_view message, ProgressDisplay& display);

}  // namespace mambacheck
