#include <algorithm>
#include <array>
#include <vector>

#include "backends/cuda_driver.hpp"
#include "backends/memory.hpp"

namespace mambacheck {
namespace {

// The driver's CUmemLocation, CUmemAllocationProp and CUmemAccessDesc.
struct Location {
  int type = 1;  // a device
  int ordinal = 0;
};

struct Allocation {
  int type = 1;  // pinned
  int shareable_as = 0;
  Location location;
  std::array<std::uint64_t, 2> unused = {};
};

struct Access {
  Location location;
  int rights = 3;  // to read and write
};

// Device addresses, with memory only behind the pages that are asked for.
class Reservation {
 public:
  Reservation(CudaDriver driver, int ordinal, std::size_t bytes)
      : driver_(driver), location_{.ordinal = ordinal} {
    const Allocation kind{.location = location_};
    driver_.call<Declined>("cuMemGetAllocationGranularity", &page_, &kind, 0);
    lead_ = (page_ - bytes % page_) % page_;
    size_ = lead_ + bytes + page_;
    driver_.call<Declined>("cuMemAddressReserve", &start_, size_, std::size_t{}, nullptr, 0ULL);
  }
  ~Reservation() {
    for (const Span& span : mapped_) unmap_(start_ + span.offset, span.bytes);
    free_(start_, size_);
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  [[nodiscard]] void* data() const { return start_ + lead_; }

  // In ascending order.
  void back(Span used) {
    const std::size_t done = mapped_.empty() ? 0 : mapped_.back().offset + mapped_.back().bytes;
    const std::size_t first = std::max(done, (lead_ + used.offset) / page_ * page_);
    const std::size_t end = (lead_ + used.offset + used.bytes + page_ - 1) / page_ * page_;
    if (end <= first) return;
    const Allocation kind{.location = location_};
    void* handle = nullptr;
    driver_.call<Declined>("cuMemCreate", &handle, end - first, &kind, 0ULL);
    // The mapping keeps the memory alive.
    const std::shared_ptr<void> memory(handle, driver_.function<void*>("cuMemRelease"));
    driver_.call<Declined>("cuMemMap", start_ + first, end - first, std::size_t{}, handle, 0ULL);
    mapped_.push_back({first, end - first});
    const Access access{.location = location_};
    driver_.call<Declined>("cuMemSetAccess", start_ + first, end - first, &access, std::size_t{1});
  }

 private:
  using Release = int (*)(void*, std::size_t);

  CudaDriver driver_;
  Release unmap_ = driver_.function<void*, std::size_t>("cuMemUnmap");
  Release free_ = driver_.function<void*, std::size_t>("cuMemAddressFree");
  Location location_;
  std::byte* start_ = nullptr;
  std::size_t page_ = 0, lead_ = 0, size_ = 0;
  std::vector<Span> mapped_;
};

class CudaMemory final : public Memory {
 public:
  explicit CudaMemory(int ordinal) : ordinal_(ordinal) {
    int device = 0;
    void* context = nullptr;
    driver_.call("cuInit", 0U);
    driver_.call("cuDeviceGet", &device, ordinal);
    driver_.call("cuDevicePrimaryCtxRetain", &context, device);  // the one that the runtime uses
    driver_.call("cuCtxSetCurrent", context);
    driver_.call("cuStreamCreate", &stream_, 0U);
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* memory = nullptr;
    driver_.call("cuMemAlloc_v2", &memory, std::max<std::size_t>(bytes, 1));
    return {memory, driver_.function<void*>("cuMemFree_v2")};
  }
  std::shared_ptr<void> reserve(std::size_t bytes, std::span<const Span> used) override {
    wait();  // so that an earlier kernel's fault is a failure, and no refusal
    const auto reservation = std::make_shared<Reservation>(driver_, ordinal_, bytes);
    for (const Span span : used) reservation->back(span);
    return {reservation, reservation->data()};
  }
  // From pageable memory, the copy has left `from` when the call returns.
  void upload(void* to, std::span<const std::byte> from) override {
    if (!from.empty()) driver_.call("cuMemcpyHtoDAsync_v2", to, from.data(), from.size(), stream_);
  }
  void download(std::span<std::byte> to, const void* from) override {
    if (!to.empty()) driver_.call("cuMemcpyDtoHAsync_v2", to.data(), from, to.size(), stream_);
    wait();
  }
  void wait() override { driver_.call("cuStreamSynchronize", stream_); }
  [[nodiscard]] void* stream() const override { return stream_; }

 private:
  CudaDriver driver_;
  int ordinal_;
  void* stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Memory> cuda_memory(int device) { return std::make_unique<CudaMemory>(device); }

}  // namespace mambacheck
