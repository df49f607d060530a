#include <algorithm>
#include <new>

#include "backends/memory.hpp"

namespace mambacheck {
namespace {

class HostMemory final : public Memory {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    static constexpr std::align_val_t kAlignment{256};
    return {::operator new(bytes, kAlignment),
            [](void* memory) { ::operator delete(memory, kAlignment); }};
  }
  void upload(void* to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }
  void poison(void* to, std::size_t bytes) override {
    std::fill_n(static_cast<std::byte*>(to), bytes, std::byte{0xff});
  }
  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }
};

}  // namespace

std::unique_ptr<Memory> host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace mambacheck
