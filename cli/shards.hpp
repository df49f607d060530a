// How --shard divides a run, so that `report` can put its parts together again.
#pragma once

#include "cli/commands.hpp"

namespace mambacheck {

// The shard that the flags ask for, which the report then records, or else the whole run. Only
// shards that agree on `subject`, the `ids` of the whole run and the reference can be merged.
Shard take_shard(const Options& options, const std::string& subject,
                 const std::vector<std::string>& ids, Report& report);

// The shard of the item with this index, when items are dealt out in turn.
inline int shard_for(Index item, const Shard& shard) {
  return static_cast<int>(item % shard.count) + 1;
}

// The whole plan, of which a shard runs a part. Cases that share a reference stay together.
class Division {
 public:
  explicit Division(std::vector<PlannedCase> cases);

  [[nodiscard]] const std::vector<std::string>& ids() const { return ids_; }
  [[nodiscard]] std::vector<PlannedCase> share_of(const Shard& shard) const;
  // Of each record in a run of the whole plan, which has the stand-ins after the planned cases.
  [[nodiscard]] std::vector<Index> positions(std::span<const CaseRecord> records,
                                             std::size_t backend) const;

 private:
  std::vector<PlannedCase> cases_;
  std::vector<std::string> ids_;
  std::map<std::string, Index> families_;
};

}  // namespace mambacheck
