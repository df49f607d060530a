#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

#include "backends/backend.hpp"
#include "backends/memory.hpp"

namespace mambacheck {
namespace {

// The driver API takes handles and device addresses as pointer-sized values, and returns 0 on
// success.
class CudaMemory final : public Memory {
 public:
  explicit CudaMemory(int ordinal) : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (driver_ == nullptr) throw Declined("no CUDA driver is installed");
    int device = 0;
    void* context = nullptr;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, ordinal);
    call("cuDevicePrimaryCtxRetain", &context, device);  // the one that the runtime API uses
    call("cuCtxSetCurrent", context);
    call("cuStreamCreate", &stream_, 0U);
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* memory = nullptr;
    call("cuMemAlloc_v2", &memory, std::max<std::size_t>(bytes, 1));
    return {memory, function<void*>("cuMemFree_v2")};
  }
  // From pageable memory, the copy has left `from` when the call returns.
  void upload(void* to, std::span<const std::byte> from) override {
    if (!from.empty()) call("cuMemcpyHtoDAsync_v2", to, from.data(), from.size(), stream_);
  }
  std::shared_ptr<void> reserve(std::size_t /*bytes*/) override {
    throw Declined("address space is reserved only on the host");
  }
  void download(std::span<std::byte> to, const void* from) override {
    if (!to.empty()) call("cuMemcpyDtoHAsync_v2", to.data(), from, to.size(), stream_);
    wait();
  }
  void wait() override { call("cuStreamSynchronize", stream_); }
  [[nodiscard]] void* stream() const override { return stream_; }

 private:
  template <class... Args>
  auto function(const char* name) const -> int (*)(Args...) {
    void* symbol = dlsym(driver_, name);
    if (symbol == nullptr) throw BackendFailure(fmt::format("the CUDA driver has no {}", name));
    return reinterpret_cast<int (*)(Args...)>(symbol);
  }

  template <class... Args>
  void call(const char* name, Args... args) const {
    const int status = function<Args...>(name)(args...);
    if (status == 0) return;
    const char* text = nullptr;
    function<int, const char**>("cuGetErrorString")(status, &text);
    throw BackendFailure(
        fmt::format("CUDA error in {}: {}", name, text != nullptr ? text : "unknown"));
  }

  void* driver_;
  void* stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Memory> cuda_memory(int device) { return std::make_unique<CudaMemory>(device); }

}  // namespace mambacheck
