// NumPy's .npy format, versions 1 to 3: a Python dict that describes an array, and its bytes.
#pragma once

#include <functional>
#include <optional>

#include "core/safetensors.hpp"

namespace mambacheck {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyArray {
  Tensor tensor;                    // row-major and little-endian, however it was stored
  std::optional<std::string> text;  // of a single string or number, which may be metadata
  bool pickled = false;             // an array of Python objects, which is not read
};

// Fills all of a buffer, or throws.
using ReadBytes = std::function<void(std::span<std::byte>)>;

// All throw InputError, without the path.
NpyArray read_npy(const ReadBytes& read, std::uint64_t file_bytes);
NpyArray read_npy(const std::filesystem::path& path);

// What comes before the bytes of a tensor. NumPy has no bf16.
std::string npy_header(const Tensor& tensor);

}  // namespace mambacheck
