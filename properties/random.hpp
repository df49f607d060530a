#pragma once

#include <numbers>

#include "core/hash.hpp"
#include "core/tensor.hpp"
#include "reference/numbers/math.hpp"

namespace mambacheck {

// From 10^low to 10^high, evenly in the logarithm.
struct Decades {
  double low, high;
};

// Random numbers that are the same on every platform, which those of <random> are not. Each is a
// function of the seed and of its keys, so the order in which they are drawn does not matter.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(scramble(seed)) {}

  [[nodiscard]] Random operator[](std::string_view key) const {
    return Random(combine(state_, key));
  }
  [[nodiscard]] Random operator[](Index key) const { return Random(combine(state_, key)); }

  [[nodiscard]] Index below(Index count) const { return static_cast<Index>(state_ % count); }
  [[nodiscard]] double sign() const { return (state_ & 1) != 0 ? 1 : -1; }
  [[nodiscard]] double uniform(double low = 0, double high = 1) const {
    return low + (high - low) * (static_cast<double>(state_ >> 11) * 0x1p-53);
  }
  // Of variance 1, and within 3, so that products of a few of them fit f16.
  [[nodiscard]] double bell() const {
    return (*this)[0].uniform(-1, 1) + (*this)[1].uniform(-1, 1) + (*this)[2].uniform(-1, 1);
  }
  [[nodiscard]] double logarithm(Decades range) const {
    return std::numbers::ln10 * uniform(range.low, range.high);
  }
  [[nodiscard]] double magnitude(Decades range) const {
    return reference::Math<double>::exp(logarithm(range));
  }

 private:
  std::uint64_t state_;
};

}  // namespace mambacheck
