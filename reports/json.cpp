#include "reports/json.hpp"

#include <sys/utsname.h>

#include <cmath>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "mambacheck-report";
constexpr int kReportVersion = 1;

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
  return {{"tensor", finding.tensor},   {"verdict", word(status_of(finding.verdict()))},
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
          {"onset", onset},
          {"lines", lines_of(diagnosis)}};
}

Json json_of(ErrorMap map) {
  for (std::vector<double>& row : map.ratios) {
    for (double& ratio : row) {
      // Three digits are plenty for a picture, unless they hide a failure.
      const auto rounded = parse_number<double>(fmt::format("{:.3g}", ratio));
      ratio = bounded(rounded == 1 ? ratio : rounded.value_or(ratio));
    }
  }
  return {{"heads", map.heads},
          {"tokens", map.tokens},
          {"heads_per_row", map.heads_per_row},
          {"tokens_per_column", map.tokens_per_column},
          {"ratios", map.ratios}};
}

ErrorMap map_of(const Json& json) {
  ErrorMap map{json.at("heads"), json.at("tokens"), json.at("heads_per_row"),
               json.at("tokens_per_column")};
  json.at("ratios").get_to(map.ratios);
  const auto covers = [](std::size_t parts, std::int64_t size, std::int64_t part) {
    return size > 0 && part > 0 && std::cmp_equal(parts, (size - 1) / part + 1);
  };
  bool fits = covers(map.ratios.size(), map.heads, map.heads_per_row);
  for (const std::vector<double>& row : map.ratios)
    fits = fits && covers(row.size(), map.tokens, map.tokens_per_column);
  if (!fits) throw InputError("a map does not have the sizes that it states");
  return map;
}

// Text from a file or a plugin need not be UTF-8.
std::string dumped(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Absent and null are alike, so that reports from before a field was added still open.
template <class Value>
std::optional<Value> optional_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return {};
  return found->get<Value>();
}

const Json& list_at(const Json& object, const char* key) {
  static const Json none = Json::array();
  const auto found = object.find(key);
  if (found != object.end() && !found->is_array()) throw InputError("'{}' is not a list", key);
  return found == object.end() ? none : *found;
}

Status parse_status(const std::string& text) {
  for (const Status status : kStatuses) {
    if (text == word(status)) return status;
  }
  throw InputError("unknown verdict '{}'", text);
}

Entry entry_of(const Json& record) {
  Entry entry;
  entry.id = record.at("id");
  entry.status = parse_status(record.at("verdict"));
  using Field = std::pair<const char*, std::string*>;
  for (const auto& [key, value] :
       {Field{"impl", &entry.impl}, Field{"implementation", &entry.implementation},
        Field{"property", &entry.property}, Field{"profile", &entry.profile},
        Field{"op", &entry.op}, Field{"path", &entry.path}, Field{"precision", &entry.precision},
        Field{"summary", &entry.summary}, Field{"contract", &entry.contract},
        Field{"known", &entry.known}, Field{"text", &entry.text}, Field{"replay", &entry.replay}})
    *value = optional_field<std::string>(record, key).value_or("");
  entry.ratio = optional_field<double>(record, "ratio");
  entry.position = optional_field<std::int64_t>(record, "position").value_or(0);
  for (const Json& finding : list_at(record, "findings")) {
    for (const Json& score : list_at(finding, "scores")) {
      if (score.at("check") == "rms")
        entry.rms = std::max(entry.rms, optional_field<double>(score, "ratio"));
    }
  }
  if (const auto diagnosis = record.find("diagnosis"); diagnosis != record.end())
    list_at(*diagnosis, "lines").get_to(entry.diagnosis);
  if (const auto map = record.find("map"); map != record.end()) entry.map = map_of(*map);
  entry.json = dumped(record);
  return entry;
}

Report report_of_head(const Json& head) {
  Report report;
  report.command = head.at("command");
  report.started = head.at("started");
  report.version = head.at("versions").at("mambacheck");
  report.seed = optional_field<std::uint64_t>(head, "seed");
  std::vector<std::string> parts = {head.at("hardware").at("cpu").get<std::string>()};
  for (const Json& gpu : list_at(head.at("hardware"), "gpus"))
    parts.push_back(gpu.get<std::string>());
  report.hardware = join(parts);
  report.json = dumped(head);
  return report;
}

// What the tally has beyond the records.
void count_unrecorded(const Json& tally, Report& report) {
  constexpr std::int64_t kMost = std::numeric_limits<int>::max() / kStatuses.size();
  const Counts listed = report.tally();
  for (const Status status : kStatuses) {
    const std::int64_t all = optional_field<std::int64_t>(tally, word(status)).value_or(0);
    if (all < listed[status] || all > kMost || (report.command != "fuzz" && all > listed[status]))
      throw InputError("its tally does not agree with its records");
    report.unrecorded[status] = static_cast<int>(all) - listed[status];
  }
}

Report report_of(Json all) {
  if (optional_field<std::string>(all, "format") != kFormat)
    throw InputError("this is not a report that --json wrote");
  if (const Json& version = all.at("format_version"); version != kReportVersion)
    throw InputError("its format_version is {}, not {}; is it from a newer mambacheck?",
                     dumped(version), kReportVersion);
  const Json records = std::exchange(all.at("records"), {});
  all.erase("records");
  Report report = report_of_head(all);
  for (const Json& record : records) report.entries.push_back(entry_of(record));
  count_unrecorded(all.at("tally"), report);
  list_at(all, "unreadable").get_to(report.unreadable);
  if (const Json& shard = all["shard"]; !shard.is_null()) {
    const Shard& read =
        report.shard.emplace(Shard{shard.at("index"), shard.at("count"), shard.at("run")});
    if (read.index < 1 || read.index > read.count) throw InputError("its shard is out of range");
  }
  for (const Json& each : list_at(all, "known_failures")) {
    report.known_failures.push_back(
        {each.at("pattern"), each.at("reason"), each.at("failed"), each.at("passed")});
  }
  report.compared = optional_field<int>(all, "compared");
  for (const Json& each : list_at(all, "regressions"))
    report.regressions.push_back({each.at("id"), each.at("text")});
  return report;
}

}  // namespace

Report start_report(std::string_view command, std::optional<std::uint64_t> seed) {
  return report_of_head({{"format", kFormat},
                         {"format_version", kReportVersion},
                         {"command", command},
                         {"started", now()},
                         {"versions",
                          {{"mambacheck", MAMBACHECK_VERSION},
                           {"abi", MC_ABI_VERSION},
                           {"compiler", MAMBACHECK_COMPILER}}},
                         {"hardware", hardware()},
                         {"seed", seed ? Json(*seed) : Json()}});
}

Entry make_entry(const std::string& id, const Labels& labels, const Outcome& outcome,
                 const std::optional<ErrorMap>& map) {
  Json record = {{"id", id}, {"verdict", word(status_of(outcome.verdict()))}};
  for (const auto& [key, value] : labels) record[key] = value;
  const Finding* decisive = outcome.decisive();
  record["ratio"] = decisive != nullptr ? Json(bounded(decisive->worst().ratio)) : Json();
  record["summary"] = summary_of(outcome);
  record["skipped"] = outcome.skipped;
  record["error"] = outcome.error;
  record["contract"] = outcome.contract;
  record["notes"] = outcome.notes;
  record["findings"] = Json::array();
  for (const Finding& finding : outcome.findings) record["findings"].push_back(json_of(finding));
  record["diagnosis"] = outcome.diagnosis ? json_of(*outcome.diagnosis) : Json();
  record["text"] = render_outcome(id, outcome);
  if (map) record["map"] = json_of(*map);
  return entry_of(record);
}

std::string render_json(const Report& report) {
  Json all = Json::parse(report.json);
  all["shard"] = nullptr;
  if (const std::optional<Shard>& shard = report.shard)
    all["shard"] = {{"index", shard->index}, {"count", shard->count}, {"run", shard->run}};
  const Counts tally = report.tally();
  for (const Status status : kStatuses) all["tally"][word(status)] = tally[status];
  all["unreadable"] = report.unreadable;
  all["known_failures"] = Json::array();
  for (const auto& [pattern, reason, failed, passed] : report.known_failures) {
    all["known_failures"].push_back(
        {{"pattern", pattern}, {"reason", reason}, {"failed", failed}, {"passed", passed}});
  }
  all["compared"] = report.compared ? Json(*report.compared) : Json();
  all["regressions"] = Json::array();
  for (const auto& [id, text] : report.regressions)
    all["regressions"].push_back({{"id", id}, {"text", text}});

  // A line for each record keeps a stored baseline small, and its diffs readable.
  std::vector<std::string> records;
  records.reserve(report.entries.size());
  for (const Entry& entry : report.entries) {
    Json record = Json::parse(entry.json);
    record["verdict"] = word(entry.status);
    record["known"] = entry.known;
    record["position"] = entry.position;
    records.push_back(dumped(record));
  }
  const std::string head = dumped(all, 1);
  return fmt::format("{},\n \"records\": [\n{}\n ]\n}}\n", head.substr(0, head.rfind('\n')),
                     join(records, ",\n"));
}

Report parse_report(std::string_view text) {
  require_tame_json(text);
  try {
    return report_of(Json::parse(text));
  } catch (const Json::exception& error) {
    throw InputError("this is not a whole report that --json wrote: {:.200}", error.what());
  }
}

}  // namespace mambacheck
