// Finds the cases that `verify` was given, in files, folders and manifests.
#pragma once

#include <functional>

#include "core/safetensors.hpp"

namespace mambacheck {

struct Source {
  std::string title;  // a path, by which messages name it
  std::string name;   // under which its results are looked for
  std::function<Archive()> read;
};

// Reads no tensors yet. Throws InputError for a folder with nothing in it, or a bad manifest.
std::vector<Source> sources_in(const std::vector<std::string>& arguments);

}  // namespace mambacheck
