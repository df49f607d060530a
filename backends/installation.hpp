#pragma once

#include <filesystem>

namespace mambacheck {

// Where the built-in kernels and the worker are, in a build, an installation or a wheel.
inline std::filesystem::path library_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
}

}  // namespace mambacheck
