// Where the elements of a tensor lie in the memory that an implementation is given.
#pragma once

#include "backends/backend.hpp"

namespace mambacheck {

// The memory that is filled and checked is one or more slabs. Each has the tensor's elements, or
// those of one index of a far axis, with a margin on either side. All counts are of elements.
struct Arrangement {
  DType type;
  Shape shape;
  Shape strides = {};
  Index before = 0;  // unfilled space, so that an offset that wraps below zero is no crash
  Index margin = 0;  // from a slab's start to its first element
  Index slab = 0, slabs = 1, pitch = 0;
  std::optional<std::size_t> far_axis = {};
  bool dense = true;      // the elements are one compact run
  bool reserved = false;  // needs Memory::reserve()

  Arrangement(const TensorSpec& spec, DType type, Placement placement);

  [[nodiscard]] std::size_t width() const { return info(type).bytes; }
  [[nodiscard]] std::size_t bytes() const {
    return (before + pitch * (slabs - 1) + slab) * width();
  }
  // The place of an element among the slabs, when they are laid end to end.
  [[nodiscard]] Index position(Index flat) const;
  // Stretches an axis, with stride 0. For an input that has been uploaded.
  void broadcast(std::size_t axis, Index length);
  // Points into this object.
  [[nodiscard]] DLTensor view(void* buffer, DLDevice device);

  bool operator==(const Arrangement&) const = default;
};

DLDataType dlpack_type(DType type);

}  // namespace mambacheck
