// The records of one command as one JSON document. docs/reports.md has its fields.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "reports/record.hpp"

namespace mambacheck {

class JsonReport {
 public:
  // Throws an InputError at once if the file cannot be written, or is something other than an
  // earlier report. With an empty path, nothing is kept or written.
  JsonReport(std::filesystem::path path, std::string_view command,
             std::optional<std::uint64_t> seed = {});
  ~JsonReport();
  JsonReport(const JsonReport&) = delete;
  JsonReport& operator=(const JsonReport&) = delete;

  void add_cases(const std::string& implementation, std::span<const CaseRecord> records);
  // Something that is judged, but is no generated case: a file, or an implementation as a whole.
  using Labels = std::vector<std::pair<std::string, std::string>>;
  void add(const std::string& id, const Labels& labels, const Outcome& outcome);
  void add_unreadable(const std::string& why);

  void write() const;

 private:
  struct Document;
  std::filesystem::path path_;
  std::unique_ptr<Document> document_;
};

}  // namespace mambacheck
