// Pairs cases with results that the user has written apart from them.
#pragma once

#include "golden/case_file.hpp"
#include "golden/sources.hpp"

namespace mambacheck {

class ResultsFolder {
 public:
  // For one case, the path may also be that of its results themselves. Throws InputError.
  ResultsFolder(std::filesystem::path path, const std::vector<Source>& sources);

  // The case with the user's results in place of its own, and those that it has and they lack
  // listed as missing. A contract and a path may come with the results.
  [[nodiscard]] CaseFile read(const Source& source, const Metadata& flags) const;
  // Where the results of a case are looked for, as a message would say it.
  [[nodiscard]] std::string places(const Source& source) const;

 private:
  [[nodiscard]] std::optional<std::filesystem::path> find(const Source& source) const;

  std::filesystem::path path_;
  bool single_;
};

}  // namespace mambacheck
