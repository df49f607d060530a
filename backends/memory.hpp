// The memory in which a plugin expects its tensors.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <memory>
#include <span>

namespace mambacheck {

struct Span {
  std::size_t offset, bytes;
};

class Memory {
 public:
  virtual ~Memory() = default;
  // Aligned to 256 bytes.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  // Address space that needs memory only for the `used` parts, which ascend. Touching what follows
  // it is a crash. Throws Declined.
  virtual std::shared_ptr<void> reserve(std::size_t bytes, std::span<const Span> used) = 0;
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  // Waits for the work before it.
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  virtual void wait() {}
  [[nodiscard]] virtual void* stream() const { return nullptr; }
};

std::unique_ptr<Memory> host_memory();

std::unique_ptr<Memory> cuda_memory(int device);

}  // namespace mambacheck
