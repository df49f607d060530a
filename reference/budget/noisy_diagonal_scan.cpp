#include <algorithm>
#include <numbers>

#include "reference/budget/noisy_scan.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

// It works on blocks of tokens, [tokens, N*P], so that its loops are long even for few channels.
class NoisyDiagonalScan {
 public:
  NoisyDiagonalScan(const DiagonalRecurrence<double>& r, Noise& noise)
      : r_(r),
        noise_(noise),
        u_(noise.units()),
        entries_(r.N * r.P),
        costs_(unit_rate_costs(r, noise.contract(), Tail::likely)),
        weighted_(r.x),
        B_(r.B),
        C_(r.C),
        h_(r.h),
        peak_(mapped(r.h, [](double value) { return std::abs(value); })),
        y_(r.x.size()),
        stagnation_(entries_) {
    // A narrow state that changes slowly stalls: all of it alike, and each entry in its own way.
    if (u_.state > 0) {
      const double shared = noise_.systematic_draw();
      for (double& value : stagnation_) value = u_.state * (shared + noise_.systematic_draw());
    }
    for (Vector* operand : {&weighted_, &B_, &C_}) noise_.narrow_operand(*operand);
    for (std::size_t i = 0; i < weighted_.size(); ++i) weighted_[i] *= r.dt[i];
    noise_.store(weighted_);
  }

  Solution<double> solve() && {
    constexpr Index kValuesInBlock = 2048;
    const Index block = std::max<Index>(kValuesInBlock / entries_, 1);
    for (first_ = 0; first_ < r_.T; first_ += block) {
      tokens_ = std::min(block, r_.T - first_);
      for (Vector* values : {&alpha_, &ends_, &values_, &sizes_})
        values->resize(tokens_ * entries_);
      set_decays();
      set_writes();
      advance();
      read();
    }
    Vector sizes(entries_);
    for (Index i = 0; i < entries_; ++i)
      sizes[i] = h_[i] * ends_[(tokens_ - 1) * entries_ + i] + std::copysign(lost(i), h_[i]);
    noise_.shift(h_, sizes, 1);
    noise_.accumulate(y_, r_.N);
    noise_.perturb(y_, 0, u_.underflow * std::sqrt(r_.N));
    return {std::move(y_), std::move(h_), {}};
  }

 private:
  // Calls body(place in the block, entry, place in [T,P], place in [T,N]).
  template <class Body>
  void for_each(Body body) const {
    vectorised([body, first = first_, tokens = tokens_, N = r_.N, P = r_.P] {
      for (Index t = 0; t < tokens; ++t) {
        for (Index n = 0; n < N; ++n) {
#pragma omp simd
          for (Index p = 0; p < P; ++p)
            body((t * N + n) * P + p, n * P + p, (first + t) * P + p, (first + t) * N + n);
        }
      }
    });
  }

  // A product of many decays underflows before the state would.
  [[nodiscard]] double lost(Index entry) const { return peak_[entry] * u_.wide_underflow; }

  void set_decays() {
    for_each([&](Index i, Index entry, Index channel, Index) {
      const double rate = std::abs(r_.A[entry]);
      values_[i] = alpha_[i] = r_.A[entry] * r_.dt[channel];
      sizes_[i] = kFunctionCost + rate * costs_.step[channel];
      ends_[i] = std::min(u_.accumulator * rate * costs_.ends[channel], 1.0);
    });
    noise_.store(alpha_);
    noise_.add_to_sum(alpha_, sizes_, u_.accumulator);
    broadcast(alpha_, stagnation_, [](double& adt, double stall) { adt += stall; });
    vectorised([&] {
#pragma omp simd
      for (std::size_t i = 0; i < alpha_.size(); ++i) {
        // A huge running sum swallows every token's decay, and not a random half of them.
        const double error = sizes_[i] * u_.accumulator;
        const double swallowed = std::min(values_[i] + error, 0.0);
        const double biased = alpha_[i] + noise_.exponential_bias(values_[i]);
        const double alpha =
            Math<double>::exp(Math<double>::by_sign(0.5 - error, swallowed, biased));
        alpha_[i] = Math<double>::by_sign(alpha - 0x1p-500, 0, alpha);  // subnormals are slow
      }
    });
  }

  // One draw stands for the rounding of dt B, of the write, and at this end of its paths.
  void set_writes() {
    for_each([&](Index i, Index, Index channel, Index key) {
      values_[i] = weighted_[channel] * B_[key];
      sizes_[i] = std::abs(values_[i]) * (std::numbers::sqrt2 * u_.operand + ends_[i]) +
                  std::abs(r_.x[channel]) * u_.underflow;
    });
    noise_.perturb(values_, 0, u_.underflow);
    noise_.shift(values_, sizes_, 1);
  }

  // Turns the writes into the states.
  void advance() {
    for (Index t = 0; t < tokens_; ++t) {
      double* write = &values_[t * entries_];
      const double* alpha = &alpha_[t * entries_];
      for (Index i = 0; i < entries_; ++i) {
        h_[i] = alpha[i] * h_[i] + write[i];
        peak_[i] = std::max(peak_[i], std::abs(h_[i]));
      }
      noise_.perturb(h_, 2 * u_.accumulator + u_.state, u_.state > 0 ? u_.underflow : 0);
      std::ranges::copy(h_, write);
    }
  }

  // The state is rounded where it is read, and so is its product with C.
  void read() {
    const double rounding = std::numbers::sqrt2 * u_.operand + std::sqrt(r_.N) * u_.accumulator;
    for_each([&](Index i, Index entry, Index, Index) {
      sizes_[i] = std::abs(values_[i]) * (rounding + ends_[i]) + u_.underflow + lost(entry);
    });
    noise_.shift(values_, sizes_, 1);
    for_each(
        [&](Index i, Index, Index channel, Index query) { y_[channel] += C_[query] * values_[i]; });
  }

  const DiagonalRecurrence<double>& r_;
  Noise& noise_;
  const Noise::Units& u_;
  Index entries_;
  SumCosts costs_;
  Vector weighted_, B_, C_;  // the first is dt x
  Vector h_, peak_;          // [N,P]
  Vector y_;
  Vector stagnation_;  // [N,P], added to each log-decay

  Index first_ = 0, tokens_ = 0;  // the block
  Vector alpha_, ends_, values_, sizes_;
};

}  // namespace

Solution<double> noisy_diagonal_scan(const DiagonalRecurrence<double>& recurrence, Noise& noise) {
  return NoisyDiagonalScan(recurrence, noise).solve();
}

}  // namespace mambacheck::reference
