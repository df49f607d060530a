#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "fuzz/emulated_scan.hpp"

namespace mambacheck {
namespace {

using Diagonal = reference::DiagonalRecurrence<double>;

// One entry of the state at a time. Wide is the type of the accumulators.
template <class Wide>
class EmulatedDiagonalScan {
 public:
  EmulatedDiagonalScan(const Diagonal& r, const Algorithm& algorithm, const Contract& contract)
      : r_(r), algorithm_(algorithm), contract_(contract) {}

  [[nodiscard]] reference::Solution<double> solve() const {
    Vector y(r_.x.size()), h(r_.h.begin(), r_.h.end());
    const Index chunk = std::clamp<Index>(algorithm_.chunk, 1, r_.T);
    Vector adt(chunk), states(chunk);
    for (Index entry = 0; entry < r_.N * r_.P; ++entry) {
      const Index n = entry / r_.P, p = entry % r_.P;
      for (Index first = 0; first < r_.T; first += chunk) {
        const Index tokens = std::min(chunk, r_.T - first);
        adt.resize(tokens), states.resize(tokens);
        for (Index t = 0; t < tokens; ++t) {
          const Index at = (first + t) * r_.P + p;
          const Wide dt = r_.dt[at];
          adt[t] = stored(dt * static_cast<Wide>(r_.A[entry]));
          states[t] = write(dt, r_.B[(first + t) * r_.N + n], r_.x[at]);
        }
        algorithm_.tree_sums ? associative(adt, states, h[entry]) : in_order(adt, states, h[entry]);
        h[entry] = states.back();
        for (Index t = 0; t < tokens; ++t) {
          y[(first + t) * r_.P + p] +=
              stored(operand(r_.C[(first + t) * r_.N + n]) * stored(states[t]));
        }
      }
    }
    return {{y.begin(), y.end()}, {h.begin(), h.end()}, {}};
  }

 private:
  using Vector = std::vector<Wide>;

  [[nodiscard]] Wide flushed(Wide value) const {
    return algorithm_.fast_math && std::abs(value) < std::numeric_limits<Wide>::min() ? 0 : value;
  }

  [[nodiscard]] Wide operand(Wide value) const {
    if (contract_.precision == MC_TF32) return round_to_digits(value, 11);
    return std::abs(value) > largest_finite(contract_.narrow) ? value
                                                              : round_to(contract_.narrow, value);
  }

  [[nodiscard]] Wide stored(Wide value) const {
    return flushed(algorithm_.narrow_throughout ? operand(value) : value);
  }

  [[nodiscard]] Wide exp(Wide x) const {
    return algorithm_.fast_math ? flushed(fast_exp(x)) : std::exp(x);
  }

  // Kernels put dt on either factor.
  [[nodiscard]] Wide write(Wide dt, Wide key, Wide x) const {
    if (algorithm_.subtracts_diagonal) return operand(dt * x) * operand(key);
    return stored(stored(dt * operand(key)) * operand(x));
  }

  // Turns the writes into states, with decays from the differences of a running sum.
  void in_order(const Vector& adt, Vector& states, Wide h) const {
    Wide sum = 0;
    for (std::size_t t = 0; t < adt.size(); ++t) {
      const Wide next = sum + adt[t];
      h = flushed(exp(next - sum) * h + states[t]);
      if (algorithm_.narrow_state) h = round_to(contract_.narrow, h);
      states[t] = h, sum = next;
    }
  }

  // The same, by combining pairs (decay, write) at doubling distances.
  void associative(Vector& decays, Vector& states, Wide h) const {
    const Index size = std::ssize(decays);
    for (Wide& decay : decays) decay = exp(decay);
    for (Index gap = 1; gap < size; gap *= 2) {
      for (Index t = size - 1; t >= gap; --t) {
        states[t] = flushed(states[t] + decays[t] * states[t - gap]);
        decays[t] = flushed(decays[t] * decays[t - gap]);
      }
    }
    for (Index t = 0; t < size; ++t) states[t] += decays[t] * h;
  }

  const Diagonal& r_;
  const Algorithm& algorithm_;
  const Contract& contract_;
};

}  // namespace

reference::Solution<double> emulated_diagonal_scan(const Diagonal& recurrence,
                                                   const Algorithm& algorithm,
                                                   const Contract& contract) {
  if (contract.wide == DType::f64)
    return EmulatedDiagonalScan<double>(recurrence, algorithm, contract).solve();
  return EmulatedDiagonalScan<float>(recurrence, algorithm, contract).solve();
}

}  // namespace mambacheck
