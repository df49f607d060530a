// The CUDA driver, loaded when it is first needed, so that the suite builds and starts without it.
#pragma once

#include <dlfcn.h>
#include <fmt/core.h>

#include "backends/backend.hpp"

namespace mambacheck {

// Its functions take handles and device addresses as pointer-sized values, and return 0 on success.
class CudaDriver {
 public:
  CudaDriver() : library_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (library_ == nullptr) throw Declined("no CUDA driver is installed");
  }

  template <class... Args>
  auto function(const char* name) const -> int (*)(Args...) {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr) throw BackendFailure(fmt::format("the CUDA driver has no {}", name));
    return reinterpret_cast<int (*)(Args...)>(symbol);
  }

  template <class Error = BackendFailure, class... Args>
  void call(const char* name, Args... args) const {
    const int status = function<Args...>(name)(args...);
    if (status == 0) return;
    const char* text = nullptr;
    function<int, const char**>("cuGetErrorString")(status, &text);
    throw Error(fmt::format("CUDA error in {}: {}", name, text != nullptr ? text : "unknown"));
  }

 private:
  void* library_;
};

}  // namespace mambacheck
