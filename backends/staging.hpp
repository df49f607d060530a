// One tensor of a call, laid out in a plugin's memory.
#pragma once

#include <optional>

#include "backends/backend.hpp"
#include "backends/memory.hpp"

namespace mambacheck {

// Where a tensor's elements lie, counted in elements from the start of its buffer.
struct Arrangement {
  DType type;
  Shape shape;
  Shape strides = {};
  Index offset = 0, extent = 0;
  bool compact = true;

  Arrangement(DType type, Shape shape, Placement placement);
  [[nodiscard]] std::size_t bytes() const { return extent * info(type).bytes; }
  // Stretches an axis of length 1, with stride 0. For an input that has been uploaded.
  void broadcast(std::size_t axis, Index length);
  // Points into this object.
  [[nodiscard]] DLTensor view(void* buffer, DLDevice device);
};

// A buffer that is kept from call to call, so that steps do not upload the same weights again.
class StagingBuffer {
 public:
  void* hold(Memory& memory, const Arrangement& arrangement, const Tensor& input);
  // Every element is NaN, so that one that is never written shows.
  void* poisoned(Memory& memory, const Arrangement& arrangement);
  // For a buffer whose content the plugin is going to change.
  void* surrender();

  static Tensor fetch(Memory& memory, const Arrangement& arrangement, const void* buffer);

 private:
  void resize(Memory& memory, std::size_t bytes);

  std::shared_ptr<void> buffer_;
  std::size_t bytes_ = 0;
  std::optional<Tensor> content_;  // if it is compact
};

}  // namespace mambacheck
