// From the C ABI to the kernels' structs, and from exceptions back to a status.
#pragma once

#include <mambacheck/abi.h>

#include <cstdio>
#include <stdexcept>
#include <string>

#include "common/problem.hpp"

namespace mambacheck::impl {

class Refusal : public std::runtime_error {
 public:
  Refusal(mc_status status, const std::string& reason)
      : std::runtime_error(reason), status_(status) {}
  [[nodiscard]] mc_status status() const { return status_; }

 private:
  mc_status status_;
};

// For the Mamba-3 profiles. Throws a Refusal that names the tensor, and reads no tensor's data.
Layer bind_layer(const mc_call& call, DLDeviceType device);

// Throws a Refusal if a tensor with elements has no memory. For run(), not for supports().
void require_data(const mc_call& call);

// Runs the body of an ABI function, which no exception may leave.
template <class Body>
mc_status guarded(mc_message* why, Body&& body) noexcept {
  const auto report = [why](const std::exception& error) {
    if (why != nullptr) std::snprintf(why->text, sizeof why->text, "%s", error.what());
  };
  try {
    body();
    return MC_OK;
  } catch (const Refusal& refusal) {
    report(refusal);
    return refusal.status();
  } catch (const std::exception& error) {
    report(error);
    return MC_FAILED;
  }
}

}  // namespace mambacheck::impl
