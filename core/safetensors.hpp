// The safetensors format: an 8-byte header length, a JSON header, and the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/tensor.hpp"

namespace mambacheck {

using Metadata = std::map<std::string, std::string, std::less<>>;

struct Archive {
  Tensors tensors;
  Metadata metadata;
};

// Both throw InputError, without the path. A write is atomic, and the same archive gives the same
// bytes.
Archive read_safetensors(const std::filesystem::path& path);
// Returns the byte of the file at which each tensor starts.
std::map<std::string, Index> write_safetensors(const std::filesystem::path& path,
                                               const Archive& archive);

}  // namespace mambacheck
