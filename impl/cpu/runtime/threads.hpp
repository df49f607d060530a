// Shares tasks among threads, each in the floating-point mode that the kernels need.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// While it lives, this thread treats denormals as zero: decayed states are full of them, and each
// would cost over a hundred cycles.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t callers_mode_;
};

class Tasks {
 public:
  explicit Tasks(Index count) : count_(count) {}

  std::optional<Index> next() {
    const Index task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_ ? std::optional(task) : std::nullopt;
  }

 private:
  Index count_;
  std::atomic<Index> next_ = 0;
};

// How many threads are worth using for so many multiply-adds.
Index threads_for(Index multiply_adds);

// Calls the worker once on each thread, to take tasks until none is left. Rethrows its exception.
void share_tasks(Index count, Index threads, const std::function<void(Tasks&)>& worker);

}  // namespace mambacheck::impl::cpu
