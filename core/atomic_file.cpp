#include "core/atomic_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/error.hpp"

namespace mambacheck {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw InputError("cannot write: {}", std::strerror(errno));
}

}  // namespace

// Resolving links first writes through a link, and does not replace it.
AtomicFile::AtomicFile(const std::filesystem::path& path)
    : path_(std::filesystem::weakly_canonical(path)) {
  // A killed process leaves its draft, and in a container the next one has the same id.
  for (int number = getpid(); file_ == nullptr; ++number) {
    draft_ = fmt::format("{}.{}.partial", path_.string(), number);
    file_ = std::fopen(draft_.c_str(), "wbxe");
    require(file_ != nullptr || errno == EEXIST);
  }
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(fileno(file_), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void AtomicFile::commit() {
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  require(std::rename(draft_.c_str(), path_.c_str()) == 0);
  draft_.clear();
}

}  // namespace mambacheck
