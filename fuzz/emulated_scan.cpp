#include "fuzz/emulated_scan.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "reference/layers.hpp"

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
using Solution = reference::Solution<double>;

// Wide is the type of the accumulators, and its arithmetic is the machine's own.
template <class Wide>
class EmulatedScan {
 public:
  EmulatedScan(const Recurrence& r, const Algorithm& algorithm, const Contract& contract)
      : r_(r), algorithm_(algorithm), contract_(contract), y_(r.x.size()), turn_(r.S) {}

  Solution recurrent() && {
    Vector h(r_.h.begin(), r_.h.end()), write(r_.write.begin(), r_.write.end());
    for (Index t = 0; t < r_.T; ++t) {
      const Wide alpha = exp(r_.adt[t]), beta = previous_tap(t) * alpha, gamma = own_tap(t);
      for (std::size_t i = 0; i < h.size(); ++i) h[i] = alpha * h[i] + beta * write[i];
      for (Index k = 0; k < r_.S; ++k) {
        for (Index p = 0; p < r_.P; ++p)
          turn(h[2 * k * r_.P + p], h[(2 * k + 1) * r_.P + p], angle(t, k));
        turn_[k] = wrapped(static_cast<Wide>(turn_[k]) + angle(t, k));
      }
      std::ranges::fill(write, 0);
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
        add_outer(write, operands(r_.B, row, r_.N), operands(r_.x, row, r_.P));
      for (std::size_t i = 0; i < h.size(); ++i) {
        h[i] += gamma * write[i];
        if (algorithm_.narrow_state) h[i] = round_to(contract_.narrow, h[i]);
      }
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
        std::ranges::copy(read(h, operands(r_.C, row, r_.N)), &y_[row * r_.P]);
    }
    return {std::move(y_), {h.begin(), h.end()}, std::move(turn_)};
  }

  Solution chunked() && {
    std::vector<double> start = r_.h;
    for (std::size_t i = 0; i < start.size(); ++i) start[i] += r_.write[i] * previous_tap(0);
    reference::turn_pairs(start.data(), r_.start_angle, r_.P);
    Vector h(start.begin(), start.end()), frame(r_.start_angle.begin(), r_.start_angle.end());
    for (Index first = 0; first < r_.T; first += algorithm_.chunk)
      chunk(first, std::min(algorithm_.chunk, r_.T - first), frame, h);

    std::vector<double> state(h.begin(), h.end()), back(r_.S);
    for (Index k = 0; k < r_.S; ++k) back[k] = -frame[k], turn_[k] = r_.start_angle[k] - frame[k];
    reference::turn_pairs(state.data(), back, r_.P);
    return {std::move(y_), std::move(state), std::move(turn_)};
  }

 private:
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
    return algorithm_.fast_math ? flushed(std::exp2(x * std::numbers::log2e_v<Wide>)) : std::exp(x);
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

  // The chunk's rows of B and C in the turned frame, which moves on to the chunk's end.
  std::array<std::vector<Vector>, 2> turned(Index first, Index tokens, Vector& frame) const {
    std::array<std::vector<Vector>, 2> both;
    for (Index row = first * r_.R; row < (first + tokens) * r_.R; ++row) {
      both[0].emplace_back(&r_.B[row * r_.N], &r_.B[row * r_.N] + r_.N);
      both[1].emplace_back(&r_.C[row * r_.N], &r_.C[row * r_.N] + r_.N);
    }
    for (Index k = 0; k < r_.S; ++k) {
      Vector steps(tokens);
      for (Index t = 0; t < tokens; ++t) steps[t] = -angle(first + t, k);
      const Vector sums = running_sums(steps);
      for (Index row = 0; row < tokens * r_.R; ++row) {
        Wide phase = wrapped(frame[k] + sums[row / r_.R]);
        if (algorithm_.fast_math && contract_.phase_error > 0) phase = operand(phase);
        for (std::vector<Vector>& rows : both) turn(rows[row][2 * k], rows[row][2 * k + 1], phase);
      }
      frame[k] = wrapped(frame[k] + total(steps));
    }
    for (std::vector<Vector>& rows : both) {
      for (Vector& row : rows)
        std::ranges::transform(row, row.begin(), [&](Wide value) { return operand(value); });
    }
    return both;
  }

  void chunk(Index first, Index tokens, Vector& frame, Vector& h) {
    const Index R = r_.R, rows = tokens * R;
    auto [keys, queries] = turned(first, tokens, frame);
    const std::vector<Vector> plain_keys = keys;
    std::vector<Vector> values;
    for (Index row = 0; row < rows; ++row) {
      const Index t = first + row / R;
      for (Wide& value : keys[row]) value = operand(value * (own_tap(t) + previous_tap(t + 1)));
      values.push_back(operands(r_.x, first * R + row, r_.P));
    }
    const Vector steps(&r_.adt[first], &r_.adt[first] + tokens), log_decay = running_sums(steps);
    const auto decay = [&](Wide from, Wide to) { return exp(std::min<Wide>(to - from, 0)); };

    Vector narrow_h = h;
    for (Wide& value : narrow_h) value = operand(value);
    for (Index i = 0; i < rows; ++i) {
      const Index t = i / R;
      Vector y = read(narrow_h, queries[i]);
      for (Wide& value : y) value *= decay(0, log_decay[t]);
      for (Index j = 0; j < (algorithm_.subtracts_diagonal ? t + 1 : t) * R; ++j) {
        add_scaled(y.data(),
                   operand(dot(queries[i], keys[j]) * decay(log_decay[j / R], log_decay[t])),
                   values[j]);
      }
      const Wide diagonal =
          algorithm_.subtracts_diagonal ? -previous_tap(first + t + 1) : own_tap(first + t);
      for (Index j = t * R; j < (t + 1) * R; ++j)
        add_scaled(y.data(), diagonal * dot(queries[i], plain_keys[j]), values[j]);
      std::ranges::copy(y, &y_[(first * R + i) * r_.P]);
    }

    const Wide whole = total(steps);
    for (Wide& value : h) value *= decay(0, whole);
    for (Index j = 0; j < rows; ++j) {
      for (Wide& value : values[j]) value = operand(value * decay(log_decay[j / R], whole));
      add_outer(h, keys[j], values[j]);
    }
  }

  const Recurrence& r_;
  const Algorithm& algorithm_;
  const Contract& contract_;
  std::vector<double> y_, turn_;
};

template <class Wide>
Solution run(const Recurrence& r, const Algorithm& algorithm, const Contract& contract) {
  EmulatedScan<Wide> scan(r, algorithm, contract);
  return algorithm.chunk == 0 ? std::move(scan).recurrent() : std::move(scan).chunked();
}

}  // namespace

double round_to_digits(double value, int digits) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::rint(std::ldexp(fraction, digits)), exponent - digits);
}

Solution emulated_scan(const Recurrence& recurrence, const Algorithm& algorithm,
                       const Contract& contract) {
  return (contract.wide == DType::f64 ? run<double> : run<float>)(recurrence, algorithm, contract);
}

}  // namespace mambacheck
