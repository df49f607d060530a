#include "reports/json.hpp"

#include <sys/utsname.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "reports/json_fields.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;
using json::dumped, json::Json, json::list_at, json::optional_field;

constexpr std::string_view kFormat = "mambacheck-report";
constexpr int kReportVersion = 1;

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

Report report_of(Json all, bool may_have_attached) {
  if (optional_field<std::string>(all, "format") != kFormat)
    throw InputError("this is not a report that --json wrote");
  if (const Json& version = all.at("format_version"); version != kReportVersion)
    throw InputError("its format_version is {}, not {}; is it from a newer mambacheck?",
                     dumped(version), kReportVersion);
  const Json records = std::exchange(all.at("records"), {});
  const Json attached = list_at(all, "attached");
  all.erase("records");
  all.erase("attached");
  Report report = report_of_head(all);
  report.entries.reserve(records.size());
  for (const Json& record : records) report.entries.push_back(json::entry_of(record));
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
  report.uncompared = optional_field<int>(all, "uncompared").value_or(0);
  for (const Json& each : list_at(all, "regressions"))
    report.regressions.push_back({each.at("id"), each.at("text")});
  for (const Json& each : list_at(all, "criteria")) {
    report.criteria.push_back({each.at("name"), each.at("precision"), each.at("killed"),
                               each.at("false_alarms"), each.at("correct_kernels")});
  }
  if (!attached.empty() && !may_have_attached)
    throw InputError("an attached report has others attached");
  for (const Json& each : attached) report.attached.push_back(report_of(each, false));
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
  all["uncompared"] = report.uncompared;
  all["regressions"] = Json::array();
  for (const auto& [id, text] : report.regressions)
    all["regressions"].push_back({{"id", id}, {"text", text}});
  all["criteria"] = Json::array();
  for (const Criterion& each : report.criteria) {
    all["criteria"].push_back({{"name", each.name},
                               {"precision", each.precision},
                               {"killed", each.killed},
                               {"false_alarms", each.false_alarms},
                               {"correct_kernels", each.correct_kernels}});
  }

  std::string text = dumped(all, 1);
  text.erase(text.rfind('\n'));
  text += ",\n \"attached\": [";
  for (const Report& each : report.attached)
    text.append(&each == report.attached.data() ? "\n" : ",\n").append(render_json(each));
  // A line for each record keeps a stored baseline small, and its diffs readable.
  text += "],\n \"records\": [";
  for (const Entry& entry : report.entries)
    text.append(&entry == report.entries.data() ? "\n" : ",\n").append(json::record_of(entry));
  text += "\n ]\n}\n";
  return text;
}

Report parse_report(std::string_view text) {
  if (text.starts_with("\x1f\x8b")) throw InputError("it is compressed; give it as <(zcat FILE)");
  require_tame_json(text);
  try {
    return report_of(Json::parse(text), true);
  } catch (const Json::exception& error) {
    throw InputError("this is not a whole report that --json wrote: {:.200}", error.what());
  }
}

}  // namespace mambacheck
