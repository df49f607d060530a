#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>

#include "core/error.hpp"

namespace mambacheck {

// A regular file. Failures throw InputError, without the path.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path) {
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    if (error == std::errc::not_supported) throw InputError("it is no regular file");
    if (error) throw InputError("{}", error.message());
    stream_.open(path, std::ios::binary);
    if (!stream_) throw InputError("{}", std::strerror(errno));
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void seek(std::uint64_t offset) { stream_.seekg(static_cast<std::streamoff>(offset)); }
  void read(std::span<std::byte> to) {
    if (!stream_.read(reinterpret_cast<char*>(to.data()), std::ssize(to)))
      throw InputError("cannot read the file to its end; is it cut short?");
  }
  // So many bytes from the start, or all if the file is shorter.
  std::string start(std::uint64_t bytes) {
    std::string text(std::min(bytes, size_), ' ');
    seek(0);
    read(std::as_writable_bytes(std::span(text)));
    return text;
  }

 private:
  std::uint64_t size_;
  std::ifstream stream_;
};

}  // namespace mambacheck
