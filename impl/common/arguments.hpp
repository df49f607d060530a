// Looks up a call's tensors, checks them, and reorders their axes.
#pragma once

#include <mambacheck/abi.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "common/problem.hpp"

namespace mambacheck::impl {

// One axis of a tensor as the caller stores it: its length, and its position in the View.
struct Axis {
  std::int64_t size;
  int position;
};
using Axes = std::initializer_list<Axis>;

class Arguments {
 public:
  Arguments(const mc_tensor* tensors, std::size_t count, DLDeviceType device)
      : tensors_(tensors, count), device_(device) {}

  // These arguments, but with each float view replaced by that of its gradient among `gradients`,
  // which is always optional. The gradients that get bound are added to `bound`.
  [[nodiscard]] Arguments differentiated(const Arguments& gradients,
                                         std::vector<const DLTensor*>& bound) const;

  [[nodiscard]] const DLTensor* find(const char* name) const;
  [[nodiscard]] bool has(const char* name) const { return find(name) != nullptr; }
  [[nodiscard]] std::span<const std::int64_t> shape(const char* name, int rank) const;

  [[nodiscard]] View required(const char* name, Axes axes) const;
  [[nodiscard]] View optional(const char* name, Axes axes) const;
  [[nodiscard]] View offsets(const char* name, std::int64_t count) const;

 private:
  [[nodiscard]] const DLTensor& get(const char* name) const;
  [[nodiscard]] View bind(const char* name, Axes axes, bool integer) const;

  std::span<const mc_tensor> tensors_;
  DLDeviceType device_;
  const Arguments* gradients_ = nullptr;
  std::vector<const DLTensor*>* bound_ = nullptr;
};

}  // namespace mambacheck::impl
