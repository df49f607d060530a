// What a command found, as it is stored. Every format is rendered from this alone.
#pragma once

#include <map>
#include <optional>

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

// What became of a mutant in one precision.
struct Kill {
  std::string mutant, fault_class, models;
  std::string killer, case_id;  // the check that caught it first
  std::vector<std::string> survives_in = {};
};

// One of the usual criteria, on the mutants and correct kernels of one precision.
struct Criterion {
  std::string name, precision;
  std::int64_t killed = 0, false_alarms = 0, correct_kernels = 0;
};

struct Timing {
  double median = 0, least = 0;  // seconds for one call
  std::int64_t calls = 0, tokens = 0;
};

// A case, a file, a mutant, or an implementation as a whole. docs/reports.md describes the fields.
struct Entry {
  std::string id;
  Status status = Status::skipped;
  std::string impl, implementation, property, profile, op, path, precision;
  std::optional<double> ratio, rms;
  std::string summary, contract, known, text, replay;
  std::vector<std::string> diagnosis;
  std::optional<ErrorMap> map;
  std::optional<Kill> kill;
  std::optional<Timing> timing;
  std::int64_t position = 0;
  // Its members as JSON, with those that only pass through, but not the id or what a gate changes.
  std::string json;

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
  int uncompared = 0;           // the cases that it does not have
  std::vector<Regression> regressions;
  std::vector<Criterion> criteria;
  std::vector<Report> attached;  // runs of mutants and bench that share its page

  [[nodiscard]] Counts tally() const;
  // fail, pass, or skipped if nothing could be judged. Known failures do not fail a run, and an
  // attached run that failed does.
  [[nodiscard]] Status status() const;
};

// Its tally, in the words that suit its command.
std::string tally_text(const Report& report);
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

// At most so many failures, spread over the list so that they differ in more than their path.
std::vector<const Entry*> some_failures(const Report& report, std::size_t most);

}  // namespace mambacheck
