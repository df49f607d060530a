// Saved cases: JSON files of case ids, which `replay` and `check` run again.
#pragma once

#include <filesystem>

#include "properties/plan.hpp"

namespace mambacheck {

inline constexpr const char* kDefaultCorpus = "mambacheck-corpus";

// The cases that once showed a fault in this project's kernels or budgets.
std::vector<PlannedCase> built_in_corpus();

// A file, or the .json files of a folder. An InputError names the file.
std::vector<PlannedCase> read_corpus(const std::filesystem::path& path);

// Adds a file to the folder, named after the case, unless it is there. Returns its path.
std::filesystem::path save_to_corpus(const std::filesystem::path& folder, const CaseRecord& failure,
                                     const std::string& implementation);

}  // namespace mambacheck
