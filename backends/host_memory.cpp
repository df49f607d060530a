#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "backends/backend.hpp"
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
  std::shared_ptr<void> reserve(std::size_t bytes, std::span<const Span> /*used*/) override {
    const std::size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
    void* start =
        mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const auto release = [=](void*) { munmap(start, usable + page); };
    if (start == MAP_FAILED || mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) {
      if (start != MAP_FAILED) release(start);
      throw Declined("this machine will not reserve so much address space");
    }
    madvise(start, usable, MADV_NOHUGEPAGE);  // or each touch would take megabytes
    return {static_cast<std::byte*>(start) + usable - bytes, release};
  }
  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }
};

}  // namespace

std::unique_ptr<Memory> host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace mambacheck
