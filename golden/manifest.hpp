// The index of a set of cases, as manifest.schema.json defines it. It says where the bytes of each
// tensor are, so that a reader needs to know no container.
#pragma once

#include <optional>
#include <set>

#include "core/safetensors.hpp"

namespace mambacheck {

inline constexpr const char* kManifestName = "manifest.json";

struct ManifestTensor {
  std::string name;
  std::string role;  // input, result, allowed_error or intermediate
  DType type;
  Shape shape;
  std::vector<std::string> axes;
  bool angle;                   // is compared modulo 2 pi
  std::string file;             // relative to the manifest's folder
  std::optional<Index> offset;  // without one, the file is the tensor's bytes and nothing else
};

struct ManifestCase {
  std::string name;
  Metadata metadata;
  std::vector<ManifestTensor> tensors;
  Metadata sha256;  // by file
  std::optional<std::set<std::string>> catches;
};

struct Manifest {
  bool ours = true;  // false if a user wrote it, for a recording
  std::vector<ManifestCase> cases;
};

// All throw InputError, without the manifest's path.
Manifest read_manifest(const std::filesystem::path& path);
void write_manifest(const std::filesystem::path& path, const Manifest& manifest);
// Checks the hashes.
Archive read_case(const std::filesystem::path& folder, const ManifestCase& listed);

// Refuses a name that leads out of the folder, even by a link.
std::filesystem::path file_in(const std::filesystem::path& folder, const std::string& name);
std::string sha256_of(const std::filesystem::path& file);

}  // namespace mambacheck
