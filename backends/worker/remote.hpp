// A backend in another process. A crash or a hang is a BackendFailure, and the next call gets a new
// process.
#pragma once

#include "backends/worker/connection.hpp"

namespace mambacheck::worker {

using Connect = std::function<std::unique_ptr<Connection>()>;

// Throws as load_backend() does, and BackendFailure if the first worker is lost as it starts.
std::unique_ptr<Backend> remote_backend(Connect connect);

}  // namespace mambacheck::worker
