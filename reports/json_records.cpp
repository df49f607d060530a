#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "reports/json.hpp"
#include "reports/json_fields.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

using json::Json;

// JSON has no infinity.
double bounded(double ratio) {
  return std::isfinite(ratio) ? ratio : std::numeric_limits<double>::max();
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
  return {{"tensor", map.tensor},
          {"heads", map.heads},
          {"tokens", map.tokens},
          {"heads_per_row", map.heads_per_row},
          {"tokens_per_column", map.tokens_per_column},
          {"ratios", map.ratios}};
}

ErrorMap map_of(const Json& stored) {
  ErrorMap map{stored.at("heads"), stored.at("tokens"), stored.at("heads_per_row"),
               stored.at("tokens_per_column")};
  stored.at("ratios").get_to(map.ratios);
  map.tensor = json::optional_field<std::string>(stored, "tensor").value_or(map.tensor);
  const auto covers = [](std::size_t parts, std::int64_t size, std::int64_t part) {
    return size > 0 && part > 0 && std::cmp_equal(parts, (size - 1) / part + 1);
  };
  bool fits = covers(map.ratios.size(), map.heads, map.heads_per_row);
  for (const std::vector<double>& row : map.ratios)
    fits = fits && covers(row.size(), map.tokens, map.tokens_per_column);
  if (!fits) throw InputError("a map does not have the sizes that it states");
  return map;
}

Status parse_status(const std::string& text) {
  for (const Status status : kStatuses) {
    if (text == word(status)) return status;
  }
  throw InputError("unknown verdict '{}'", text);
}

// Of the first failure that has one.
const ErrorMap* first_map(const Outcome& outcome) {
  for (const Finding& finding : outcome.findings) {
    if (finding.map) return &*finding.map;
  }
  return nullptr;
}

// An ordered_json copies all its members whenever it grows.
Json roomy_record(const std::string& id, Status status) {
  Json record = Json::object();
  record.get_ref<Json::object_t&>().reserve(32);
  record["id"] = id;
  record["verdict"] = word(status);
  return record;
}

}  // namespace

Entry json::entry_of(const Json& record) {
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
  if (const auto kill = record.find("kill"); kill != record.end()) {
    entry.kill = Kill{kill->at("mutant"), kill->at("class"), kill->at("models"), kill->at("killer"),
                      kill->at("case")};
    list_at(*kill, "survives_in").get_to(entry.kill->survives_in);
  }
  if (const auto timing = record.find("timing"); timing != record.end())
    entry.timing = Timing{timing->at("median"), timing->at("least"), timing->at("calls"),
                          timing->at("tokens")};
  for (const auto& [key, value] : record.get_ref<const Json::object_t&>()) {
    if (key != "id" && key != "verdict" && key != "known" && key != "position")
      entry.json += fmt::format("{}:{},", dumped(key), dumped(value));
  }
  return entry;
}

std::string json::record_of(const Entry& entry) {
  return fmt::format(R"({{"id":{},"verdict":"{}",{}"known":{},"position":{}}})", dumped(entry.id),
                     word(entry.status), entry.json, dumped(entry.known), entry.position);
}

Entry make_entry(const std::string& id, const Labels& labels, const Outcome& outcome,
                 const std::optional<Timing>& timing) {
  Json record = roomy_record(id, status_of(outcome.verdict()));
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
  if (const ErrorMap* map = first_map(outcome)) record["map"] = json_of(*map);
  if (timing) {
    record["timing"] = {{"median", timing->median},
                        {"least", timing->least},
                        {"calls", timing->calls},
                        {"tokens", timing->tokens}};
  }
  return json::entry_of(record);
}

void drop_diagnosis(Entry& entry) {
  Json record = Json::parse(json::record_of(entry));
  std::string_view text = entry.text;  // which ends with the lines of the diagnosis
  for (std::size_t i = 0; i < entry.diagnosis.size() && text.size() > 1; ++i)
    text = text.substr(0, text.rfind('\n', text.size() - 2) + 1);
  record["text"] = text;
  record["diagnosis"] = nullptr;
  entry = json::entry_of(record);
}

Entry make_entry(const Kill& kill, const std::string& precision, const std::string& excuse) {
  const std::string id = fmt::format("{}/{}", kill.mutant, precision);
  const bool killed = kill.survives_in.empty();
  const Status status = killed ? Status::pass : excuse.empty() ? Status::fail : Status::known;
  const std::string summary =
      killed ? "" : fmt::format("it survives in {}", join(kill.survives_in));
  Json record = roomy_record(id, status);
  record["precision"] = precision;
  record["ratio"] = nullptr;
  record["summary"] = summary;
  record["known"] = killed ? "" : excuse;
  record["text"] = killed ? fmt::format("KILLED  {}\n    by {}\n", id, kill.case_id)
                          : fmt::format("SURVIVES  {}\n    {}\n", id, summary);
  record["replay"] =
      fmt::format("mambacheck mutants {} --precision {} --verbose", kill.mutant, precision);
  record["kill"] = {{"mutant", kill.mutant}, {"class", kill.fault_class},
                    {"models", kill.models}, {"killer", kill.killer},
                    {"case", kill.case_id},  {"survives_in", kill.survives_in}};
  return json::entry_of(record);
}

}  // namespace mambacheck
