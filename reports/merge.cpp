#include "reports/merge.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "reports/diagnosed.hpp"
#include "reports/json.hpp"

namespace mambacheck {
namespace {

bool have_the_same_known_failures(const Report& a, const Report& b) {
  return std::ranges::equal(a.known_failures, b.known_failures, {}, &KnownFailure::pattern,
                            &KnownFailure::pattern);
}

Shard shard_of(const StoredReport& stored) {
  if (!stored.report.shard)
    throw InputError("{}: this is a whole run, which merges only with those of mutants and bench",
                     stored.file);
  return *stored.report.shard;
}

// `shards` are in the order of their indices.
void require_complete(const std::vector<StoredReport>& shards) {
  const StoredReport& first = shards.front();
  const Shard run = shard_of(first);
  std::map<int, std::string> files;
  for (const StoredReport& each : shards) {
    const Shard shard = shard_of(each);
    if (shard.run != run.run || shard.count != run.count ||
        each.report.version != first.report.version ||
        !have_the_same_known_failures(each.report, first.report)) {
      throw InputError(
          "{} and {} are shards of different runs; the version, IMPL, flags, saved cases and known "
          "failures must be the same",
          first.file, each.file);
    }
    if (const auto [other, is_new] = files.emplace(shard.index, each.file); !is_new)
      throw InputError("{} and {} are both shard {}", other->second, each.file, shard.index);
  }
  std::vector<std::string> missing;
  for (int index = 1; index <= run.count && missing.size() < 20; ++index) {
    if (!files.contains(index)) missing.push_back(std::to_string(index));
  }
  if (!missing.empty()) {
    throw InputError("{} of {} shards are missing: {}", run.count - std::ssize(files), run.count,
                     join(missing));
  }
}

// Each shard diagnoses its own failures. This keeps those that a single run would have chosen.
void keep_one_diagnosis_a_path(std::vector<Entry>& entries) {
  std::vector<Entry*> diagnosed;
  for (Entry& entry : entries) {
    if (!entry.diagnosis.empty() && !entry.property.empty()) diagnosed.push_back(&entry);
  }
  std::ranges::stable_sort(diagnosed, {}, [](const Entry* entry) {
    return diagnosis_rank(entry->property, parse_precision(entry->precision));
  });
  std::set<decltype(diagnosed_path(entries[0]))> paths;
  for (Entry* entry : diagnosed) {
    if (!paths.insert(diagnosed_path(*entry)).second) drop_diagnosis(*entry);
  }
}

Report merge_shards(std::vector<StoredReport> shards, std::string_view said_once) {
  std::ranges::stable_sort(shards, {},
                           [](const StoredReport& each) { return shard_of(each).index; });
  require_complete(shards);
  std::vector<Entry> entries;
  std::vector<std::string> unreadable;
  for (StoredReport& each : shards) {
    std::ranges::move(each.report.entries, std::back_inserter(entries));
    std::ranges::move(each.report.unreadable, std::back_inserter(unreadable));
  }
  std::ranges::stable_sort(entries, {}, &Entry::position);
  keep_one_diagnosis_a_path(entries);

  Report whole = std::move(shards.front().report);
  whole.shard.reset();
  whole.entries.clear();
  whole.unreadable = std::move(unreadable);
  std::set<std::tuple<std::string, Status, bool>> said;
  for (Entry& entry : entries) {
    const bool repeats = !entry.is_case() || entry.summary == said_once;
    if (!repeats || said.emplace(entry.impl, entry.status, entry.is_case()).second)
      whole.entries.push_back(std::move(entry));
  }
  return whole;
}

}  // namespace

Report merge(std::vector<StoredReport> stored, std::string_view said_once) {
  const auto others = std::ranges::stable_partition(stored, [](const StoredReport& each) {
    return each.report.command != "mutants" && each.report.command != "bench";
  });
  const auto end_of_run = std::max(others.begin(), stored.begin() + 1);
  std::vector<Report> attached;
  for (auto each = stored.begin(); each != stored.end(); ++each) {
    std::vector<Report> its_own = std::exchange(each->report.attached, {});
    if (each >= end_of_run) attached.push_back(std::move(each->report));
    std::ranges::move(its_own, std::back_inserter(attached));
  }
  stored.erase(end_of_run, stored.end());
  const bool whole = stored.size() == 1 && !stored[0].report.shard;
  Report report = whole ? std::move(stored[0].report) : merge_shards(std::move(stored), said_once);
  report.attached = std::move(attached);
  return report;
}

}  // namespace mambacheck
