// Writes cases to a folder with a manifest, all of them or none, and loses nothing of the user's.
#pragma once

#include <set>

#include "golden/golden.hpp"
#include "golden/manifest.hpp"

namespace mambacheck {

enum class Container : std::uint8_t { safetensors, npy, raw };

// Holds the cases until the manifest is written. Without a manifest, it marks an unfinished set.
inline constexpr const char* kDraftFolder = ".mambacheck-draft";

class SetWriter {
 public:
  // Throws an InputError at once, before any long work, if something is in the way of these cases.
  // Those that an earlier set in the folder has under other names are kept.
  SetWriter(std::filesystem::path folder, Container container, const std::set<std::string>& names,
            bool force);
  ~SetWriter();
  SetWriter(const SetWriter&) = delete;
  SetWriter& operator=(const SetWriter&) = delete;

  void add(const std::string& name, const Golden& golden);
  // Returns the number of cases that the manifest now has.
  Index commit();

 private:
  class Lock;
  void read_earlier_set(bool force);
  void require_room() const;
  void require_replaceable(const std::string& file) const;

  std::filesystem::path folder_, draft_;
  Container container_;
  std::set<std::string> guarded_;  // the cases that must replace nothing of the user's
  std::unique_ptr<Lock> lock_;
  std::map<std::string, ManifestCase> earlier_, added_;
  Metadata earlier_hashes_;
  bool committing_ = false;
};

}  // namespace mambacheck
