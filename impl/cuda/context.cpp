#include "cuda/context.hpp"

#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>

namespace mambacheck::impl::cuda {
namespace {

int attribute(cudaDeviceAttr which, int ordinal) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, ordinal), "querying the GPU");
  return value;
}

cudaMemPool_t create_pool(int ordinal) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
        "configuring the memory pool");
  return pool;
}

Device open_device(int ordinal) {
  const RelaxedCapture relaxed;
  Device device;
  device.ordinal = ordinal;
  device.major = attribute(cudaDevAttrComputeCapabilityMajor, ordinal);
  device.minor = attribute(cudaDevAttrComputeCapabilityMinor, ordinal);
  if (device.major < 8) {
    throw std::runtime_error("the GPU has compute capability " + std::to_string(device.major) +
                             "." + std::to_string(device.minor) + "; the kernels need 8.0");
  }
  device.multiprocessors = attribute(cudaDevAttrMultiProcessorCount, ordinal);
  device.shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal);
  device.pool = create_pool(ordinal);
  return device;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  throw std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status));
}

const Device& current_device() {
  static std::mutex mutex;
  static std::map<int, Device> devices;
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "no usable GPU");
  const std::scoped_lock lock(mutex);
  auto found = devices.find(ordinal);
  if (found == devices.end()) found = devices.emplace(ordinal, open_device(ordinal)).first;
  return found->second;
}

void allow_shared_memory(const void* kernel, const Device& device) {
  static std::mutex mutex;
  static std::set<std::pair<const void*, int>> allowed;
  const std::scoped_lock lock(mutex);
  if (allowed.contains({kernel, device.ordinal})) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             device.shared_bytes),
        "reserving shared memory");
  allowed.emplace(kernel, device.ordinal);
}

Context::~Context() {
  for (void* memory : allocations_) cudaFreeAsync(memory, stream);
}

void* Context::allocate(Size bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, bytes, device.pool, stream), "allocating scratch memory");
  return allocations_.emplace_back(memory);
}

}  // namespace mambacheck::impl::cuda
