// Reaches an implementation through the C ABI.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace mambacheck {

inline constexpr std::array<std::string_view, 2> kBuiltIn = {"cpu", "cuda"};

// Lays tensors out in its device's memory, and guards that memory. The ABI does not ask that
// kernels be `reentrant`, and only those that are can be copied.
std::unique_ptr<Backend> backend_of(const mc_backend& backend, bool reentrant = false);

// A built-in name, or a plugin's path. Throws Declined if this machine cannot run it, and
// InputError if it is no implementation at all.
std::unique_ptr<Backend> load_backend(const std::string& implementation);

}  // namespace mambacheck
