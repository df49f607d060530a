#include "cli/shards.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

// The same for the cases that may share a reference, and for those that stand in for them.
std::string family(std::string_view property, const Recipe& r) {
  return fmt::format("{}/{}/{}/{}/{}", property, r.profile->name, name(r.op), r.regime, r.seed);
}

}  // namespace

Shard take_shard(const Options& options, const std::string& subject,
                 const std::vector<std::string>& ids, Report& report) {
  if (!options.shard) return {};
  const std::string run = fmt::format("{} {} {} {}", subject, options.bits.value_or(0),
                                      static_cast<int>(options.form), join(ids));
  return report.shard.emplace(
      Shard{options.shard->index, options.shard->count, fmt::format("{:016x}", combine(0, run))});
}

Division::Division(std::vector<PlannedCase> cases) : cases_(std::move(cases)) {
  for (const PlannedCase& each : cases_) {
    families_.emplace(family(each.property->name, each.recipe), families_.size());
    ids_.push_back(case_id(each));
  }
}

std::vector<PlannedCase> Division::share_of(const Shard& shard) const {
  if (shard.count > std::ssize(families_))
    throw InputError("--shard: these cases make at most {} shards", families_.size());
  std::vector<PlannedCase> share;
  std::ranges::copy_if(cases_, std::back_inserter(share), [&](const PlannedCase& each) {
    return shard_for(families_.at(family(each.property->name, each.recipe)), shard) == shard.index;
  });
  return share;
}

std::vector<Index> Division::positions(std::span<const CaseRecord> records,
                                       std::size_t backend) const {
  const Index count = std::ssize(ids_), start = 1 + 2 * count * static_cast<Index>(backend);
  std::vector<Index> all;
  auto next = ids_.begin();
  for (const CaseRecord& record : records) {
    next = std::find(next, ids_.end(), record.id());
    all.push_back(start + (next != ids_.end()
                               ? next++ - ids_.begin()
                               : count + families_.at(family(record.property, record.recipe))));
  }
  return all;
}

}  // namespace mambacheck
