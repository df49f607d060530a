// One tensor of a call, in a plugin's memory, with guards around it.
#pragma once

#include <optional>

#include "backends/arrangement.hpp"
#include "backends/memory.hpp"

namespace mambacheck {

// It is kept from call to call, so that steps do not upload the same weights again. All that is not
// an input's element starts as NaN, so that a read of it, or an output that is not written, shows.
class StagingBuffer {
 public:
  StagingBuffer(Memory& memory, std::string name) : memory_(memory), name_(std::move(name)) {}

  void* hold(const Arrangement& arrangement, const Tensor& input);
  void* poisoned(const Arrangement& arrangement);

  // After the call. Each throws BackendFailure if memory that is not the plugin's has changed.
  void check_unchanged();
  Tensor fetch();

 private:
  void prepare(const Arrangement& arrangement);
  void* upload();
  std::vector<std::byte> download();
  [[nodiscard]] std::byte* slab(Index index) const;
  void require_intact(const std::vector<std::byte>& now) const;

  Memory& memory_;
  std::string name_;
  std::optional<Arrangement> arrangement_;
  std::shared_ptr<void> buffer_;
  std::vector<std::byte> image_;  // the slabs as they were uploaded, end to end
  std::optional<Tensor> content_;
  std::uint64_t uses_ = 0;
};

}  // namespace mambacheck
