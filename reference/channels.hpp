#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace mambacheck::reference {

// Where a profile's N channels sit in the recurrence, whose pairs are adjacent and whose N is even.
struct Channels {
  Index N;
  bool split;  // the profile's pairs are (k, k + N/2)

  [[nodiscard]] Index padded() const { return N + N % 2; }

  [[nodiscard]] Index slot(Index n) const {
    const Index half = N / 2;
    if (!split || n >= 2 * half) return n;
    return n < half ? 2 * n : 2 * (n - half) + 1;
  }

  // From rows of N to rows of padded().
  template <class Real>
  [[nodiscard]] std::vector<Real> arranged(std::vector<Real> rows) const {
    if (!split && N % 2 == 0) return rows;
    const Index count = std::ssize(rows) / N;
    std::vector<Real> result(count * padded());
    for (Index row = 0; row < count; ++row) {
      for (Index n = 0; n < N; ++n) result[row * padded() + slot(n)] = rows[row * N + n];
    }
    return result;
  }

  // The other way.
  template <class Real>
  [[nodiscard]] std::vector<Real> restored(std::vector<Real> rows) const {
    if (!split && N % 2 == 0) return rows;
    const Index count = std::ssize(rows) / padded();
    std::vector<Real> result(count * N);
    for (Index row = 0; row < count; ++row) {
      for (Index n = 0; n < N; ++n) result[row * N + n] = rows[row * padded() + slot(n)];
    }
    return result;
  }
};

}  // namespace mambacheck::reference
