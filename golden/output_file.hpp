// Writing a file without losing anything of the user's.
#pragma once

#include "core/safetensors.hpp"

namespace mambacheck {

class OutputFile {
 public:
  // Throws an InputError at once, before any long work, if the path cannot or may not be written.
  // An existing file is replaced only if it is empty, is unchanged since we wrote it, or with
  // `force`.
  OutputFile(std::filesystem::path path, bool force);

  void write(Archive archive) const;

 private:
  std::filesystem::path path_;
};

}  // namespace mambacheck
