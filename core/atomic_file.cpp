#include "core/atomic_file.hpp"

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
    : path_(std::filesystem::weakly_canonical(path)),
      draft_(fmt::format("{}.{}.partial", path_.string(), getpid())),
      file_(std::fopen(draft_.c_str(), "wbx")) {
  require(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  std::remove(draft_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void AtomicFile::commit() {
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  require(std::rename(draft_.c_str(), path_.c_str()) == 0);
}

}  // namespace mambacheck
