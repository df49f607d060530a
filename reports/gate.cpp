#include "reports/gate.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

// docs/ci.md has the measurements behind these. Errors under the floor count as the floor.
constexpr double kFloor = 0.03, kCaseGrowth = 5, kGroupGrowth = 2;
constexpr int kSmallestGroup = 8;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

KnownFailure parse_entry(std::string_view line) {
  const std::size_t mark = std::min({line.find(" #"), line.find("\t#"), line.size()});
  const std::string_view reason = trimmed(line.substr(std::min(mark + 2, line.size())));
  if (reason.empty()) throw InputError("expected a pattern, a space, # and the reason");
  return {std::string(trimmed(line.substr(0, mark))), std::string(reason)};
}

bool has_several_implementations(const Report& report) {
  std::set<std::string> names;
  for (const Entry& entry : report.entries) {
    if (entry.is_case()) names.insert(entry.impl);
  }
  return names.size() > 1;
}

// An RMS varies far less with the order of the sums than the worst element does.
std::optional<double> growth(const Entry& before, const Entry& now) {
  if (!before.rms || !now.rms) return {};
  return std::max(*now.rms, kFloor) / std::max(*before.rms, kFloor);
}

// Empty if it is no worse. A failure is reported as such.
std::string what_is_worse(const Entry& before, const Entry* now) {
  if (now == nullptr) return "passed before, and was not run";
  if (now->fails()) return "";
  if (now->status != Status::pass)
    return fmt::format("passed before, and is now {}: {}", word(now->status), now->summary);
  if (now->contract != before.contract) {
    return fmt::format("its errors cannot be compared, since its contract was '{}' and is now '{}'",
                       before.contract, now->contract);
  }
  if (growth(before, *now).value_or(1) <= kCaseGrowth) return "";
  return fmt::format("its RMS error rose from {:.3f} to {:.3f} of the limit",
                     before.rms.value_or(0), now->rms.value_or(0));
}

}  // namespace

bool matches(const std::string& pattern, const std::string& id) {
  return pattern == id || fnmatch(pattern.c_str(), id.c_str(), 0) == 0;
}

std::vector<KnownFailure> parse_known_failures(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw InputError("expected text in UTF-8; this is UTF-16, or no text");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const bool old_mac = text.find('\n') == std::string_view::npos;
  std::vector<KnownFailure> known;
  int number = 0;
  for (const std::string_view raw : split(text, old_mac ? '\r' : '\n')) {
    ++number;
    const std::string_view line = trimmed(raw);
    if (line.empty() || line.starts_with('#')) continue;
    known.push_back(blaming(fmt::format("line {}", number), [&] { return parse_entry(line); }));
  }
  return known;
}

const KnownFailure* find_known(const std::vector<KnownFailure>& known, const std::string& id) {
  const auto found = std::ranges::find_if(
      known, [&](const KnownFailure& each) { return matches(each.pattern, id); });
  return found == known.end() ? nullptr : &*found;
}

void apply_known_failures(Report& report) {
  for (KnownFailure& known : report.known_failures) known.failed = known.passed = 0;
  for (Entry& entry : report.entries) {
    if (!entry.is_case()) continue;  // nothing excuses an implementation that does not load
    if (entry.fails()) {
      const KnownFailure* known = find_known(report.known_failures, entry.id);
      entry.status = known != nullptr ? Status::known : Status::fail;
      entry.known = known != nullptr ? known->reason : "";
    }
    for (KnownFailure& known : report.known_failures) {
      if (!matches(known.pattern, entry.id)) continue;
      known.failed += entry.fails() ? 1 : 0;
      known.passed += entry.status == Status::pass ? 1 : 0;
    }
  }
}

void require_comparable(const Report& report) {
  if (report.shard) throw InputError("a shard cannot be compared; merge the shards first");
  if (report.command == "fuzz")
    throw InputError("a report of fuzz cannot be compared, since it lists few of its cases");
}

void compare_with_baseline(Report& report, const Report& baseline) {
  require_comparable(report);
  // A rebuild may have another path, so a lone implementation needs no name.
  const bool named = has_several_implementations(report) || has_several_implementations(baseline);
  const auto prefix = [&](const Entry& entry) { return named ? entry.impl + ": " : ""; };
  std::map<std::string, const Entry*> current;
  for (const Entry& entry : report.entries) current.emplace(prefix(entry) + entry.id, &entry);

  struct Group {
    double log_growth = 0;
    int cases = 0;
  };
  std::map<std::string, Group> groups;
  std::vector<Regression> of_cases;
  int compared = 0;
  for (const Entry& before : baseline.entries) {
    if (before.status != Status::pass) continue;
    ++compared;
    const std::string id = prefix(before) + before.id;
    const auto found = current.find(id);
    const Entry* now = found == current.end() ? nullptr : found->second;
    if (std::string text = what_is_worse(before, now); !text.empty())
      of_cases.push_back({id, std::move(text)});
    if (now == nullptr || now->status != Status::pass || now->contract != before.contract) continue;
    if (const std::optional<double> factor = growth(before, *now)) {
      Group& group = groups[fmt::format("{}*/{}/{}/{}/{}/*", prefix(before), before.profile,
                                        before.op, before.path, before.precision)];
      group.log_growth += std::log(*factor);
      ++group.cases;
    }
  }

  report.compared = compared;
  for (const Entry& before : baseline.entries) current.erase(prefix(before) + before.id);
  report.uncompared = static_cast<int>(
      std::ranges::count_if(current, [](const auto& item) { return item.second->is_case(); }));
  report.regressions.clear();
  for (const auto& [id, group] : groups) {
    const double mean = std::exp(group.log_growth / group.cases);
    if (group.cases < kSmallestGroup || mean <= kGroupGrowth) continue;
    report.regressions.push_back(
        {id, fmt::format("the RMS errors of these {} cases rose {:.1f} times", group.cases, mean)});
  }
  report.regressions.insert(report.regressions.end(), of_cases.begin(), of_cases.end());
}

}  // namespace mambacheck
