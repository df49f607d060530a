// The steps of an emulated kernel that its forward and backward passes share.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "fuzz/emulated_scan.hpp"
#include "reference/layers.hpp"

namespace mambacheck {

// Wide is the type of the accumulators, and its arithmetic is the machine's own.
template <class Wide>
class EmulatedSteps {
 public:
  EmulatedSteps(const reference::Recurrence<double>& r, const Algorithm& algorithm,
                const Contract& contract)
      : r_(r), algorithm_(algorithm), contract_(contract) {}

  using Vector = std::vector<Wide>;

  [[nodiscard]] Wide flushed(Wide value) const {
    return algorithm_.fast_math && std::abs(value) < std::numeric_limits<Wide>::min() ? 0 : value;
  }

  [[nodiscard]] Wide operand(Wide value) const {
    return flushed(contract_.precision == MC_TF32 ? round_to_digits(value, 11)
                                                  : round_to(contract_.narrow, value));
  }

  [[nodiscard]] Vector operands(const std::vector<double>& all, Index row, Index width) const {
    Vector values(width);
    for (Index i = 0; i < width; ++i) values[i] = operand(all[row * width + i]);
    return values;
  }

  [[nodiscard]] Wide exp(Wide x) const {
    return algorithm_.fast_math ? flushed(fast_exp(x)) : std::exp(x);
  }

  [[nodiscard]] Wide own_tap(Index t) const {
    return static_cast<Wide>(r_.lam[t]) * static_cast<Wide>(r_.dt[t]);
  }

  [[nodiscard]] Wide previous_tap(Index t) const {
    return t < r_.T ? (1 - static_cast<Wide>(r_.lam[t])) * static_cast<Wide>(r_.dt[t]) : 0;
  }

  [[nodiscard]] Wide angle(Index t, Index k) const {
    const double phi = r_.phi[t * r_.S + k], scale = std::numbers::pi * r_.dt[t];
    if (!algorithm_.fast_math || contract_.angle_error == 0 || scale == 0) return phi;
    return round_to_digits(phi / scale, 11) * scale;
  }

  [[nodiscard]] Wide wrapped(Wide value) const {
    constexpr Wide kTurn = 2 * std::numbers::pi_v<Wide>;
    return algorithm_.wraps_angles ? value - kTurn * std::floor(value / kTurn) : value;
  }

  static void turn(Wide& a, Wide& b, Wide by) {
    const Wide cosine = std::cos(by), sine = std::sin(by), first = a * cosine - b * sine;
    b = a * sine + b * cosine;
    a = first;
  }

  static Wide dot(const Vector& a, const Vector& b) {
    Wide sum = 0;
    for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
    return sum;
  }

  static void add_scaled(Wide* to, Wide factor, const Vector& values) {
    for (std::size_t i = 0; i < values.size(); ++i) to[i] += factor * values[i];
  }

  void add_outer(Vector& h, const Vector& key, const Vector& value) const {
    for (Index n = 0; n < r_.N; ++n) add_scaled(&h[n * r_.P], key[n], value);
  }

  [[nodiscard]] Vector read(const Vector& h, const Vector& query) const {
    Vector y(r_.P);
    for (Index n = 0; n < r_.N; ++n) {
      for (Index p = 0; p < r_.P; ++p) y[p] += query[n] * h[n * r_.P + p];
    }
    return y;
  }

  [[nodiscard]] Vector running_sums(Vector values) const {
    const Index size = std::ssize(values);
    if (!algorithm_.tree_sums) {
      for (Index i = 1; i < size; ++i) values[i] += values[i - 1];
      return values;
    }
    for (Index gap = 1; gap < size; gap *= 2) {
      for (Index i = size - 1; i >= gap; --i) values[i] += values[i - gap];
    }
    return values;
  }

  // A chunk's total is often a reduction of its own, which differs from the last running sum.
  [[nodiscard]] Wide total(const Vector& values) const {
    return running_sums(algorithm_.tree_sums ? Vector(values.rbegin(), values.rend()) : values)
        .back();
  }

  // One pair's phase at each token of a chunk. Its frame moves on to the chunk's end.
  Vector phases(Index first, Index tokens, Index k, Wide& frame) const {
    Vector steps(tokens);
    for (Index t = 0; t < tokens; ++t) steps[t] = -angle(first + t, k);
    Vector all = running_sums(steps);
    for (Wide& phase : all) {
      phase = wrapped(frame + phase);
      if (algorithm_.fast_math && contract_.phase_error > 0) phase = operand(phase);
    }
    frame = wrapped(frame + total(steps));
    return all;
  }

  // The chunk's rows of B and C in the turned frame, which moves on to the chunk's end.
  std::array<std::vector<Vector>, 2> turned(Index first, Index tokens, Vector& frame) const {
    std::array<std::vector<Vector>, 2> both;
    for (Index row = first * r_.R; row < (first + tokens) * r_.R; ++row) {
      both[0].emplace_back(&r_.B[row * r_.N], &r_.B[row * r_.N] + r_.N);
      both[1].emplace_back(&r_.C[row * r_.N], &r_.C[row * r_.N] + r_.N);
    }
    for (Index k = 0; k < r_.S; ++k) {
      const Vector phase = phases(first, tokens, k, frame[k]);
      for (Index row = 0; row < tokens * r_.R; ++row) {
        for (std::vector<Vector>& rows : both)
          turn(rows[row][2 * k], rows[row][2 * k + 1], phase[row / r_.R]);
      }
    }
    for (std::vector<Vector>& rows : both) {
      for (Vector& row : rows)
        std::ranges::transform(row, row.begin(), [&](Wide value) { return operand(value); });
    }
    return both;
  }

 private:
  const reference::Recurrence<double>& r_;
  const Algorithm& algorithm_;
  const Contract& contract_;
};

}  // namespace mambacheck
