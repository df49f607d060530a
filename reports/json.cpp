#include "reports/json.hpp"

#include <sys/utsname.h>

#include <cmath>
#include <ctime>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "mambacheck-report";
constexpr int kReportVersion = 1;
constexpr std::array kVerdicts = {Verdict::pass, Verdict::fail, Verdict::inconclusive,
                                  Verdict::skipped};

const char* word(Verdict verdict) {
  return std::array{"pass", "fail", "inconclusive", "skipped"}.at(
      static_cast<std::size_t>(verdict));
}

// JSON has no infinity.
double bounded(double ratio) {
  return std::isfinite(ratio) ? ratio : std::numeric_limits<double>::max();
}

// What follows "key:" in a file of the system's.
std::string field_of(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t value = line.find_first_not_of(": \t", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return "unknown";
}

Json hardware() {
  utsname system{};
  uname(&system);
  Json gpus = Json::array();
  std::error_code none;
  for (const fs::directory_entry& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", none))
    gpus.push_back(field_of(gpu.path() / "information", "Model"));
  return {{"cpu", field_of("/proc/cpuinfo", "model name")},
          {"threads", thread_count()},
          {"gpus", gpus},
          {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)}};
}

std::string now() {
  const std::time_t time = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&time, &parts));
  return text.data();
}

Json json_of(const Finding& finding) {
  Json scores = Json::array();
  for (const Score& score : finding.scores) {
    scores.push_back({{"check", score.check},
                      {"ratio", bounded(score.ratio)},
                      {"place", score.place},
                      {"detail", score.detail}});
  }
  return {{"tensor", finding.tensor},   {"verdict", word(finding.verdict())},
          {"swamped", finding.swamped}, {"doubt", finding.doubt},
          {"context", finding.context}, {"scores", scores}};
}

Json json_of(const std::vector<Difference>& differences) {
  Json all = Json::array();
  for (const Difference& each : differences)
    all.push_back({{"topic", each.topic}, {"text", each.text}, {"or_equally", each.or_equally}});
  return all;
}

Json json_of(const Diagnosis& diagnosis) {
  Json onset;
  if (const std::optional<Onset>& known = diagnosis.onset) {
    onset = {{"tensor", known->tensor},
             {"token", known->token ? Json(*known->token) : Json()},
             {"heads", known->heads},
             {"clues", known->clues}};
  }
  return {{"matches", diagnosis.matches},
          {"ratio", bounded(diagnosis.ratio)},
          {"differences", json_of(diagnosis.differences)},
          {"undecided", json_of(diagnosis.undecided)},
          {"onset", onset}};
}

void require_replaceable(const fs::path& path) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return;
  if (!fs::is_regular_file(path)) throw InputError("expected the name of a regular file");
  std::string start(64, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  if (fs::file_size(path) > 0 && start.find(kFormat) == std::string::npos)
    throw InputError("this file is not a report of mambacheck's, so it is not replaced");
}

}  // namespace

struct JsonReport::Document {
  Json head;
  Json records = Json::array(), unreadable = Json::array();
  Tally tally;
};

JsonReport::JsonReport(fs::path path, std::string_view command, std::optional<std::uint64_t> seed)
    : path_(std::move(path)) {
  if (path_.empty()) return;
  blaming(path_.string(), [&] {
    require_replaceable(path_);
    const AtomicFile trial(path_);
  });
  document_ = std::make_unique<Document>();
  document_->head = {{"format", kFormat},
                     {"format_version", kReportVersion},
                     {"command", command},
                     {"started", now()},
                     {"versions",
                      {{"mambacheck", MAMBACHECK_VERSION},
                       {"abi", MC_ABI_VERSION},
                       {"compiler", MAMBACHECK_COMPILER}}},
                     {"hardware", hardware()},
                     {"seed", seed ? Json(*seed) : Json()}};
}

JsonReport::~JsonReport() = default;

void JsonReport::add_cases(const std::string& implementation, std::span<const CaseRecord> records) {
  if (!document_) return;
  for (const CaseRecord& record : records) {
    const Recipe& recipe = record.recipe;
    add(record.id(),
        {{"implementation", implementation},
         {"property", record.property},
         {"profile", std::string(recipe.profile->name)},
         {"op", std::string(name(recipe.op))},
         {"path", std::string(name(recipe.path))},
         {"precision", std::string(name(recipe.precision))},
         {"sizes", to_string(recipe.sizes)},
         {"regime", recipe.regime}},
        record.outcome);
  }
}

void JsonReport::add(const std::string& id, const Labels& labels, const Outcome& outcome) {
  if (!document_) return;
  document_->tally.add(outcome.verdict());
  Json record = {{"id", id}, {"verdict", word(outcome.verdict())}};
  for (const auto& [key, value] : labels) record[key] = value;
  const Finding* decisive = outcome.decisive();
  record["ratio"] = decisive != nullptr ? Json(bounded(decisive->worst().ratio)) : Json();
  record["skipped"] = outcome.skipped;
  record["error"] = outcome.error;
  record["contract"] = outcome.contract;
  record["notes"] = outcome.notes;
  record["findings"] = Json::array();
  for (const Finding& finding : outcome.findings) record["findings"].push_back(json_of(finding));
  record["diagnosis"] = outcome.diagnosis ? json_of(*outcome.diagnosis) : Json();
  record["text"] = render_outcome(id, outcome);
  document_->records.push_back(std::move(record));
}

void JsonReport::add_unreadable(const std::string& why) {
  if (document_) document_->unreadable.push_back(why);
}

void JsonReport::write() const {
  if (!document_) return;
  Json all = document_->head;
  for (const Verdict verdict : kVerdicts) all["tally"][word(verdict)] = document_->tally[verdict];
  all["unreadable"] = document_->unreadable;
  all["records"] = document_->records;
  // Text from a file or a plugin need not be UTF-8.
  const std::string text = all.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
  blaming(path_.string(), [&] {
    AtomicFile file(path_);
    file.write(std::as_bytes(std::span(text)));
    file.commit();
  });
}

}  // namespace mambacheck
