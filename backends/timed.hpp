#pragma once

#include <chrono>

namespace mambacheck {

// A backend that knows how long the implementation itself took, without copies and guards.
class Timed {
 public:
  using Duration = std::chrono::nanoseconds;

  virtual ~Timed() = default;
  [[nodiscard]] virtual Duration last_call() const = 0;
};

}  // namespace mambacheck
