#include "fuzz/emulated_scan.hpp"

#include "fuzz/emulated_steps.hpp"

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
using Solution = reference::Solution<double>;

template <class Wide>
class EmulatedScan {
 public:
  EmulatedScan(const Recurrence& r, const Algorithm& algorithm, const Contract& contract)
      : r_(r),
        algorithm_(algorithm),
        contract_(contract),
        by_(r, algorithm, contract),
        y_(r.x.size()),
        turn_(r.S) {}

  Solution recurrent() && {
    Vector h(r_.h.begin(), r_.h.end()), write(r_.write.begin(), r_.write.end());
    for (Index t = 0; t < r_.T; ++t) {
      const Wide alpha = by_.exp(r_.adt[t]), beta = by_.previous_tap(t) * alpha,
                 gamma = by_.own_tap(t);
      for (std::size_t i = 0; i < h.size(); ++i) h[i] = alpha * h[i] + beta * write[i];
      for (Index k = 0; k < r_.S; ++k) {
        for (Index p = 0; p < r_.P; ++p)
          by_.turn(h[2 * k * r_.P + p], h[(2 * k + 1) * r_.P + p], by_.angle(t, k));
        turn_[k] = by_.wrapped(static_cast<Wide>(turn_[k]) + by_.angle(t, k));
      }
      std::ranges::fill(write, 0);
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
        by_.add_outer(write, by_.operands(r_.B, row, r_.N), by_.operands(r_.x, row, r_.P));
      for (std::size_t i = 0; i < h.size(); ++i) {
        h[i] += gamma * write[i];
        if (algorithm_.narrow_state) h[i] = round_to(contract_.narrow, h[i]);
      }
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
        std::ranges::copy(by_.read(h, by_.operands(r_.C, row, r_.N)), &y_[row * r_.P]);
    }
    return {std::move(y_), {h.begin(), h.end()}, std::move(turn_)};
  }

  Solution chunked() && {
    std::vector<double> start = r_.h;
    for (std::size_t i = 0; i < start.size(); ++i) start[i] += r_.write[i] * by_.previous_tap(0);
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

  void chunk(Index first, Index tokens, Vector& frame, Vector& h) {
    const Index R = r_.R, rows = tokens * R;
    auto [keys, queries] = by_.turned(first, tokens, frame);
    const std::vector<Vector> plain_keys = keys;
    std::vector<Vector> values;
    for (Index row = 0; row < rows; ++row) {
      const Index t = first + row / R;
      for (Wide& value : keys[row])
        value = by_.operand(value * (by_.own_tap(t) + by_.previous_tap(t + 1)));
      values.push_back(by_.operands(r_.x, first * R + row, r_.P));
    }
    const Vector steps(&r_.adt[first], &r_.adt[first] + tokens),
        log_decay = by_.running_sums(steps);
    const auto decay = [&](Wide from, Wide to) { return by_.exp(std::min<Wide>(to - from, 0)); };

    Vector narrow_h = h;
    for (Wide& value : narrow_h) value = by_.operand(value);
    for (Index i = 0; i < rows; ++i) {
      const Index t = i / R;
      Vector y = by_.read(narrow_h, queries[i]);
      for (Wide& value : y) value *= decay(0, log_decay[t]);
      for (Index j = 0; j < (algorithm_.subtracts_diagonal ? t + 1 : t) * R; ++j) {
        by_.add_scaled(
            y.data(),
            by_.operand(by_.dot(queries[i], keys[j]) * decay(log_decay[j / R], log_decay[t])),
            values[j]);
      }
      const Wide diagonal =
          algorithm_.subtracts_diagonal ? -by_.previous_tap(first + t + 1) : by_.own_tap(first + t);
      for (Index j = t * R; j < (t + 1) * R; ++j)
        by_.add_scaled(y.data(), diagonal * by_.dot(queries[i], plain_keys[j]), values[j]);
      std::ranges::copy(y, &y_[(first * R + i) * r_.P]);
    }

    const Wide whole = by_.total(steps);
    for (Wide& value : h) value *= decay(0, whole);
    for (Index j = 0; j < rows; ++j) {
      for (Wide& value : values[j]) value = by_.operand(value * decay(log_decay[j / R], whole));
      by_.add_outer(h, keys[j], values[j]);
    }
  }

  const Recurrence& r_;
  const Algorithm& algorithm_;
  const Contract& contract_;
  EmulatedSteps<Wide> by_;
  std::vector<double> y_, turn_;
};

template <class Wide>
Solution scan_in(const Recurrence& r, const Algorithm& algorithm, const Contract& contract) {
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
  return (contract.wide == DType::f64 ? scan_in<double> : scan_in<float>)(recurrence, algorithm,
                                                                          contract);
}

}  // namespace mambacheck
