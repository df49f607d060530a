// What a command found, as it is stored. Every format is rendered from this alone.
#pragma once

#include <map>
#include <optional>

#include "reports/error_map.hpp"
#include "reports/record.hpp"

namespace mambacheck {

// A verdict, with the failures that the user has listed set apart.
enum class Status : std::uint8_t { pass, fail, inconclusive, skipped, known };
inline constexpr std::array kStatuses = {Status::pass, Status::fail, Status::inconclusive,
                                         Status::skipped, Status::known};
inline constexpr std::array kVerdicts = {Verdict::pass, Verdict::fail, Verdict::inconclusive,
                                         Verdict::skipped};
const char* word(Status status);
Status status_of(Verdict verdict);

class Counts {
 public:
  int& operator[](Status status) { return counts_.at(static_cast<std::size_t>(status)); }
  int operator[](Status status) const { return counts_.at(static_cast<std::size_t>(status)); }
  [[nodiscard]] int total() const;

 private:
  std::array<int, kStatuses.size()> counts_ = {};
};

// Such as "12 passed, 1 failed, 0 inconclusive, 2 skipped, 3 known failures".
std::string to_string(const Counts& counts);

// A case, a file, or an implementation as a whole. docs/reports.md describes the fields.
struct Entry {
  std::string id;
  Status status = Status::skipped;
  std::string impl, implementation, property, profile, op, path, precision;
  std::optional<double> ratio, rms;
  std::string summary, contract, known, text, replay;
  std::vector<std::string> diagnosis;
  std::optional<ErrorMap> map;
  std::int64_t position = 0;
  std::string json;  // all of it, with the fields that only pass through

  [[nodiscard]] bool is_case() const { return !profile.empty(); }
  [[nodiscard]] bool fails() const { return status == Status::fail || status == Status::known; }
};

struct KnownFailure {
  std::string pattern, reason;
  int failed = 0, passed = 0;  // of the cases that it matches
};

// What is worse than in a baseline: a case, or a group of them.
struct Regression {
  std::string id, text;
};

struct Shard {
  int index = 1, count = 1;
  std::string run = {};  // the same in all shards of one run
};

struct Report {
  std::string command, started;
  std::string version, hardware;  // in words
  std::optional<std::uint64_t> seed;
  std::string json;  // of those, in full

  std::optional<Shard> shard;
  std::vector<Entry> entries;
  Counts unrecorded;  // cases that have no entry
  std::vector<std::string> unreadable;
  std::vector<KnownFailure> known_failures;
  std::optional<int> compared;  // how many cases a baseline had passed
  std::vector<Regression> regressions;

  [[nodiscard]] Counts tally() const;
  // fail, pass, or skipped if nothing could be judged. Known failures do not fail a run.
  [[nodiscard]] Status status() const;
};

// Such as "FAIL: 12 passed, 1 failed, ...".
std::string headline(const Report& report);
// Such as "check, shard 1 of 4, seed 0, mambacheck 0.1.0, on ..., at ...".
std::string provenance(const Report& report);
// Each diagnosis once, under the path that it is for.
std::vector<std::string> diagnosis_lines(const Report& report);
// Each reason for a skip or a doubt, with its count.
std::vector<std::string> unjudged_lines(const Report& report);
// What the known failures and the baseline showed.
std::vector<std::string> gate_lines(const Report& report);

// The cases of one implementation, by property and path, and by precision.
struct Matrix {
  struct Cell {
    Counts counts;
    std::optional<double> worst;
    const Entry* shown = nullptr;  // its first failure, or else its first known one

    [[nodiscard]] Status status() const;
    [[nodiscard]] std::string text() const;  // such as "0.42", or "3 FAIL"
  };
  struct Row {
    std::string property, path;
    std::map<std::string, Cell> cells = {};
  };
  std::string implementation;
  std::vector<std::string> precisions = {};
  std::vector<Row> rows = {};
};
std::vector<Matrix> matrices(const Report& report);
inline constexpr const char* kMatrixKey =
    "A number is the worst error over its limit; above 1 fails.";

// At most so many failures, spread over the list so that they differ in more than their path.
std::vector<const Entry*> some_failures(const Report& report, std::size_t most);

}  // namespace mambacheck
