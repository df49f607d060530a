#include "golden/set_writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "golden/formats/npy.hpp"
#include "golden/intermediates.hpp"
#include "golden/output_file.hpp"

namespace mambacheck {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSingleFile = ".safetensors";

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError("{}: cannot make this folder: {}", folder.string(), error.message());
}

// With their roles and axes, but not yet their places.
std::vector<ManifestTensor> described(const Golden& golden) {
  std::vector<ManifestTensor> all;
  const auto add = [&](const std::string& name, const char* role, const TensorSpec& spec) {
    const Tensor& tensor = golden.archive.tensors.at(name);
    const bool angle =
        name == spec.name && spec.is_result() && spec.quantity == Quantity::state_angle;
    all.push_back({name, role, tensor.type(), tensor.shape(), {}, angle, {}, {}});
    for (const Axis& axis : spec.axes) all.back().axes.emplace_back(axis.label);
  };
  for (const TensorSpec& spec : golden.layout) {
    if (spec.name.starts_with(kIntermediatePrefix)) {
      add(spec.name, "intermediate", spec);
    } else if (spec.is_result()) {
      add(spec.name, "result", spec);
      add(spec.name + kAllowedErrorSuffix, "allowed_error", spec);
    } else {
      add(spec.name, "input", spec);
    }
  }
  return all;
}

}  // namespace

// Keeps two writers out of one folder. Where the file system has no locks, it does nothing.
class SetWriter::Lock {
 public:
  explicit Lock(const fs::path& folder) : handle_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (flock(handle_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    close(handle_);
    throw InputError("{}: another mambacheck is writing to this folder", folder.string());
  }
  ~Lock() { close(handle_); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  int handle_;
};

SetWriter::SetWriter(fs::path folder, Container container, const std::set<std::string>& names,
                     bool force)
    : folder_(std::move(folder)),
      draft_(folder_ / kDraftFolder),
      container_(container),
      guarded_(force ? std::set<std::string>() : names) {
  make_folder(folder_);
  lock_ = std::make_unique<Lock>(folder_);
  read_earlier_set(force);
  require_room();
  fs::remove_all(draft_);
  make_folder(draft_);
}

SetWriter::~SetWriter() {
  std::error_code ignored;
  if (!committing_) fs::remove_all(draft_, ignored);
}

void SetWriter::read_earlier_set(bool force) {
  const fs::path path = folder_ / kManifestName;
  if (!fs::exists(path)) return;
  try {
    const Manifest manifest = read_manifest(path);
    if (!manifest.ours) throw InputError("mambacheck did not write it");
    for (const ManifestCase& listed : manifest.cases) {
      earlier_.emplace(listed.name, listed);
      earlier_hashes_.insert(listed.sha256.begin(), listed.sha256.end());
    }
  } catch (const InputError& error) {
    if (!force) throw InputError("{}: {}; --force replaces it", path.string(), error.what());
  }
}

void SetWriter::require_room() const {
  for (const std::string& name : guarded_) {
    if (container_ == Container::safetensors) {
      require_replaceable(name + kSingleFile);
    } else if (!fs::is_directory(folder_ / name)) {
      require_replaceable(name);
    } else {
      for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / name)) {
        if (entry.path().extension() == (container_ == Container::npy ? ".npy" : ".bin"))
          require_replaceable((name / entry.path().filename()).string());
      }
    }
  }
}

void SetWriter::require_replaceable(const std::string& file) const {
  const auto hash = earlier_hashes_.find(file);
  const bool listed = hash != earlier_hashes_.end() && fs::is_regular_file(folder_ / file) &&
                      sha256_of(folder_ / file) == hash->second;
  if (!listed) require_free(folder_ / file);
}

void SetWriter::add(const std::string& name, const Golden& golden) {
  ManifestCase listed{name, golden.archive.metadata, described(golden), {}, golden.catches};
  blaming((folder_ / name).string(), [&] {
    if (container_ == Container::safetensors) {
      const auto offsets =
          write_safetensors(draft_ / (name + kSingleFile), signed_copy(golden.archive));
      for (ManifestTensor& entry : listed.tensors)
        entry.file = name + kSingleFile, entry.offset = offsets.at(entry.name);
      return;
    }
    make_folder(draft_ / name);
    const bool npy = container_ == Container::npy;
    for (ManifestTensor& entry : listed.tensors) {
      if (npy && entry.type == DType::bf16) entry.type = DType::f32;  // which holds it exactly
      const Tensor tensor = golden.archive.tensors.at(entry.name).converted(entry.type);
      const std::string header = npy ? npy_header(tensor) : "";
      entry.file = fmt::format("{}/{}.{}", name, entry.name, npy ? "npy" : "bin");
      entry.offset = std::ssize(header);
      AtomicFile file(draft_ / entry.file);
      file.write(std::as_bytes(std::span(header)));
      file.write(tensor.bytes());
      file.commit();
    }
  });
  for (const ManifestTensor& entry : listed.tensors) {
    if (!listed.sha256.contains(entry.file))
      listed.sha256[entry.file] = sha256_of(draft_ / entry.file);
  }
  added_.insert_or_assign(name, std::move(listed));
}

Index SetWriter::commit() {
  if (added_.empty()) return std::ssize(earlier_);
  require_room();               // again, as the work may have taken hours
  std::vector<fs::path> stale;  // unchanged files that a replaced case no longer has
  for (const auto& [name, listed] : added_) {
    for (const auto& [file, hash] : earlier_[name].sha256) {
      if (!listed.sha256.contains(file) && fs::is_regular_file(folder_ / file) &&
          sha256_of(folder_ / file) == hash)
        stale.push_back(file_in(folder_, file));
    }
    earlier_[name] = listed;
  }
  Manifest manifest;
  for (const auto& item : earlier_) manifest.cases.push_back(item.second);
  const fs::path path = folder_ / kManifestName;
  blaming(path.string(), [&] { write_manifest(draft_ / kManifestName, manifest); });
  std::vector<std::string> files;
  for (const auto& [name, listed] : added_) {
    for (const auto& item : listed.sha256) files.push_back(item.first);
  }
  for (const std::string& file : files) make_folder((folder_ / file).parent_path());

  // Nothing is replaced until all that needs space has been written.
  committing_ = true;
  for (const std::string& file : files) fs::rename(draft_ / file, folder_ / file);
  fs::rename(draft_ / kManifestName, path);
  committing_ = false;
  for (const fs::path& file : stale) {
    fs::remove(file);
    if (fs::is_empty(file.parent_path())) fs::remove(file.parent_path());
  }
  return std::ssize(manifest.cases);
}

}  // namespace mambacheck
