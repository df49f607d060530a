// Writing a file without losing anything of the user's.
#pragma once

#include "core/safetensors.hpp"

namespace mambacheck {

// With the checksum by which we later know that a file is just as we wrote it.
Archive signed_copy(Archive archive);
// Throws an InputError unless the file is absent, empty or unchanged since we wrote it.
void require_free(const std::filesystem::path& path, bool force = false);

class OutputFile {
 public:
  // Throws an InputError at once, before any long work, if the path cannot or may not be written.
  OutputFile(std::filesystem::path path, bool force);

  void write(Archive archive) const;

 private:
  std::filesystem::path path_;
  bool force_;
};

}  // namespace mambacheck
