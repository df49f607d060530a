// Reaches whatever a command's IMPL names.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace mambacheck {

struct LaunchOptions {
  double timeout = 60;      // in seconds, for one call; 0 is no limit
  bool in_process = false;  // for debuggers
};

// The built-in kernels run in this process, and a plugin or file.py:object in a worker. "fd:N" is a
// socket to a worker that started us. Throws as load_backend() does, and BackendFailure if the
// implementation crashes or hangs as it loads.
std::unique_ptr<Backend> open_backend(const std::string& implementation,
                                      const LaunchOptions& options = {});

// What Python code says that it is written for, each as a list with commas. Empty says nothing.
struct Scope {
  std::string profiles, ops, precisions;
};

Scope declared_scope(const Backend& backend);

}  // namespace mambacheck
