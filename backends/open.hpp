// Reaches whatever a command's IMPL names.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace mambacheck {

struct LaunchOptions {
  double timeout = 60;      // in seconds, for one call; 0 is no limit
  bool in_process = false;  // for debuggers
  // Whether the user chose the precisions. If not, Python code that declares none is run in f32.
  bool precision_chosen = true;
};

// The built-in kernels run in this process, and a plugin or file.py:object in a worker. "fd:N" is a
// socket to a worker that started us. Throws as load_backend() does, and BackendFailure if the
// implementation crashes or hangs as it loads.
std::unique_ptr<Backend> open_backend(const std::string& implementation,
                                      const LaunchOptions& options = {});

}  // namespace mambacheck
