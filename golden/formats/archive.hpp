// Tensors by name, from any of the containers that users have.
#pragma once

#include "core/safetensors.hpp"

namespace mambacheck {

// Safetensors or .npz, told apart by their content, or a folder with NAME.npy for each tensor. In
// the last two, an array that is a single string or number is metadata. Pickles are refused, with
// the line that converts them. Throws InputError, without the path.
Archive read_archive(const std::filesystem::path& path);

// Those of a folder's entries that have the extension, in order, without hidden ones.
std::vector<std::filesystem::path> files_with(const std::filesystem::path& folder,
                                              std::string_view extension);

}  // namespace mambacheck
