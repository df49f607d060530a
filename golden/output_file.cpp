#include "golden/output_file.hpp"

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"

namespace mambacheck {
namespace {

constexpr const char* kChecksumKey = "checksum";

std::string checksum_of(const Archive& archive) {
  std::uint64_t sum = checksum(archive.tensors);
  for (const auto& [key, value] : archive.metadata) {
    if (key != kChecksumKey) sum = combine(combine(sum, key), value);
  }
  return fmt::format("{:016x}", sum);
}

bool is_ours(const std::filesystem::path& path) {
  try {
    Archive archive = read_safetensors(path);
    return archive.metadata[kChecksumKey] == checksum_of(archive);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Archive signed_copy(Archive archive) {
  archive.metadata[kChecksumKey] = checksum_of(archive);
  return archive;
}

void require_free(const std::filesystem::path& path, bool force) {
  blaming(path.string(), [&] {
    if (!std::filesystem::exists(path)) return;
    if (!std::filesystem::is_regular_file(path))
      throw InputError("expected the name of a file to write");
    if (!force && std::filesystem::file_size(path) > 0 && !is_ours(path)) {
      throw InputError(
          "it exists, and holds something that mambacheck did not write; --force replaces it");
    }
  });
}

OutputFile::OutputFile(std::filesystem::path path, bool force)
    : path_(std::move(path)), force_(force) {
  if (path_.empty()) throw InputError("the name of the file to write is empty");
  if (path_.extension() == ".npz" || path_.extension() == ".npy")
    throw InputError("{}: this command writes safetensors; give a name to match", path_.string());
  require_free(path_, force);
  blaming(path_.string(), [&] { const AtomicFile trial(path_); });
}

void OutputFile::write(Archive archive) const {
  require_free(path_, force_);  // the work may have taken hours
  blaming(path_.string(), [&] { write_safetensors(path_, signed_copy(std::move(archive))); });
}

}  // namespace mambacheck
