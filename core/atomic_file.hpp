#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>

namespace mambacheck {

// A file that appears under its name whole, at commit(), or not at all. Failures throw InputError.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path path_, draft_;
  std::FILE* file_ = nullptr;
};

}  // namespace mambacheck
