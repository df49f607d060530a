#include "reference/budget/worst_case.hpp"

#include <algorithm>
#include <numbers>

#include "reference/budget/running_sums.hpp"
#include "reference/numbers/math.hpp"
#include "reference/numbers/vectorised.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

double at_or_zero(std::span<const double> values, Index t) {
  return values.empty() ? 0 : values[t];
}

class WorstCase {
 public:
  WorstCase(const Recurrence<double>& r, const Contract& contract, const Roundings& roundings)
      : r_(r),
        contract_(contract),
        roundings_(roundings),
        accumulator_(contract.accumulator_roundoff()),
        wide_underflow_(std::ldexp(1.0, info(contract.wide).min_exponent)),
        pairs_(r.N / 2),
        chunk_(longest_chunk(r.T)),
        decay_(decay_costs(r, contract, Tail::worst)),
        angle_(angle_costs(r, contract, Tail::worst)),
        along_path_(roundings.operands * contract.operand_roundoff +
                    static_cast<double>(r.N + chunk_ * r.R + 16) * contract.accumulator_roundoff()),
        size_(pairs_ * r.P),
        error_(size_.size()),
        written_(size_.size()),
        keys_(r.R * pairs_),
        queries_(keys_.size()),
        values_(r.T * r.P),
        decayed_values_(r.P),
        all_writes_(r.P),
        state_sum_(r.P),
        weights_(r.T),
        key_sizes_(r.T) {
    for (Index t = 0; t < r.T; ++t) {
      // The look-ahead counts on the diagonal too: a kernel may add it there and take it out again.
      weights_[t] = r.lam[t] * r.dt[t] + (t + 1 < r.T ? r.one_minus_lam[t + 1] * r.dt[t + 1] : 0);
      for (Index row = t * r.R; row < (t + 1) * r.R; ++row) {
        for (Index p = 0; p < r.P; ++p) values_[t * r.P + p] += std::abs(r.x[row * r.P + p]);
        double largest = 0;
        for (Index n = 0; n < r.N; ++n) largest = std::max(largest, std::abs(r.B[row * r.N + n]));
        key_sizes_[t] += weights_[t] * largest * std::numbers::sqrt2;
      }
    }
    recent_values_ = window_sums(values_, r.P, chunk_);
    recent_keys_ = window_sums(key_sizes_, 1, chunk_);
  }

  RecurrenceBounds solve() && {
    RecurrenceBounds bounds;
    bounds.y.resize(r_.x.size());
    start();
    for (Index t = 0; t < r_.T; ++t) {
      double* y = &bounds.y[t * r_.R * r_.P];
      vectorised([&] { token(t, y), add_underflow(t, y); });
    }
    finish(bounds);
    return bounds;
  }

 private:
  // The error of the factor alpha e^{i phi}. A huge running sum can swallow a token's decay whole.
  [[nodiscard]] double step_error(Index t, Index k) const {
    const double decay =
        accumulator_ * decay_.step[t] + contract_.state_roundoff + at_or_zero(roundings_.decay, t);
    const double swallowed = decay > 1 ? Math<double>::exp(std::min(r_.adt[t] + decay, 0.0)) : 0;
    return swallowed + alpha_ * compounded(decay + (k < r_.S ? angle_step(t * r_.S + k) : 0));
  }

  [[nodiscard]] double angle_step(Index i) const {
    return contract_.phase_roundoff * angle_.step[i] + roundings_.angle * std::abs(r_.phi[i]) +
           roundings_.angle_rate * r_.dt[i / r_.S];
  }

  [[nodiscard]] double end_cost(Index t, Index k) const {
    double cost = accumulator_ * decay_.ends[t] + contract_.state_roundoff;
    if (k < r_.S)
      cost += contract_.phase_roundoff * angle_.ends[t * r_.S + k] + contract_.phase_error;
    return compounded(cost);
  }

  void start() {
    for (Index k = 0; k < pairs_; ++k) {
      for (Index p = 0; p < r_.P; ++p) {
        const Index a = 2 * k * r_.P + p, b = a + r_.P, i = k * r_.P + p;
        const double write = r_.dt[0] * modulus(r_.write[a], r_.write[b]);
        size_[i] = modulus(r_.h[a], r_.h[b]) + r_.one_minus_lam[0] * write;
        error_[i] = end_cost(0, k) * size_[i] + roundings_.mix * write;
        all_writes_[p] += size_[i];
      }
    }
  }

  void token(Index t, double* __restrict y) {
    const Index P = r_.P, R = r_.R;
#pragma omp simd
    for (Index i = 0; i < R * pairs_; ++i) {
      const Index at = t * R * r_.N + 2 * i;
      keys_[i] = modulus(r_.B[at], r_.B[at + 1]);
      queries_[i] = modulus(r_.C[at], r_.C[at + 1]);
    }
    alpha_ = Math<double>::exp(r_.adt[t]);
    const double alpha = alpha_, weight = weights_[t], along = along_path_;
    const double mix_error = roundings_.mix * (r_.dt[t] + (t + 1 < r_.T ? r_.dt[t + 1] : 0)) +
                             at_or_zero(roundings_.step, t);
    const double stored_underflow = contract_.state_roundoff > 0 ? 2 * contract_.underflow : 0;
    double* __restrict state_sum = state_sum_.data();
    std::fill_n(state_sum, P, 0);

    double step = 0, ends = 0;
    for (Index k = 0; k < pairs_; ++k) {
      double* __restrict size = &size_[k * P];
      double* __restrict error = &error_[k * P];
      double* __restrict written = &written_[k * P];
      const double* x = &r_.x[t * R * P];
#pragma omp simd
      for (Index p = 0; p < P; ++p) written[p] = keys_[k] * std::abs(x[p]);
      for (Index rank = 1; rank < R; ++rank) {
        const double key = keys_[rank * pairs_ + k];
        for (Index p = 0; p < P; ++p) written[p] += key * std::abs(x[rank * P + p]);
      }
      // The pairs that do not turn have the same costs.
      if (k <= r_.S) step = step_error(t, k), ends = end_cost(t, k);
#pragma omp simd
      for (Index p = 0; p < P; ++p) {
        error[p] = alpha * error[p] + step * (error[p] + size[p]) + stored_underflow +
                   (ends * weight + mix_error) * written[p];
        size[p] = alpha * size[p] + weight * written[p];
        state_sum[p] += size[p];
      }
      for (Index rank = 0; rank < R; ++rank) {
        const double query = queries_[rank * pairs_ + k];
#pragma omp simd
        for (Index p = 0; p < P; ++p)
          y[rank * P + p] += query * read_error(size[p], error[p], along, ends);
      }
    }
  }

  // What underflow can lose from one element of the state: in the operands, and in a decay factor.
  [[nodiscard]] double state_underflow(Index t, Index p) const {
    return 4 * (contract_.underflow * (1 + decayed_values_[p] + recent_keys_[t] + older_keys_) +
                wide_underflow_ * all_writes_[p]);
  }

  void add_underflow(Index t, double* y) {
    older_keys_ = alpha_ * older_keys_ + (t >= chunk_ ? key_sizes_[t - chunk_] : 0);
    for (Index p = 0; p < r_.P; ++p) {
      decayed_values_[p] = alpha_ * decayed_values_[p] + values_[t * r_.P + p];
      all_writes_[p] += key_sizes_[t] * values_[t * r_.P + p];
    }
    for (Index rank = 0; rank < r_.R; ++rank) {
      double queries = 0;
      for (Index k = 0; k < pairs_; ++k) queries += queries_[rank * pairs_ + k];
      for (Index p = 0; p < r_.P; ++p) {
        y[rank * r_.P + p] +=
            queries * state_underflow(t, p) +
            2 * contract_.underflow * (1 + recent_values_[t * r_.P + p] + state_sum_[p]);
      }
    }
  }

  void finish(RecurrenceBounds& bounds) const {
    const Index last = r_.T - 1;
    for (Index n = 0; n < r_.N; ++n) {
      const double ends = end_cost(last, n / 2);
      double keys = 0;
      for (Index rank = 0; rank < r_.R; ++rank) keys += keys_[rank * pairs_ + n / 2];
      for (Index p = 0; p < r_.P; ++p) {
        const Index i = n / 2 * r_.P + p;
        bounds.h.push_back(read_error(size_[i], error_[i], along_path_, ends) +
                           state_underflow(last, p));
        bounds.h_size.push_back(size_[i] + error_[i]);
        bounds.write.push_back(along_path_ * written_[i] +
                               4 * contract_.underflow * (1 + keys + values_[last * r_.P + p]));
      }
    }
    for (Index k = 0; k < r_.S; ++k) {
      double drift = contract_.phase_roundoff * angle_.ends[last * r_.S + k];
      for (Index t = 0; t < r_.T; ++t) drift += angle_step(t * r_.S + k);
      bounds.drift.push_back(drift);
    }
  }

  const Recurrence<double>& r_;
  const Contract& contract_;
  Roundings roundings_;
  double accumulator_, wide_underflow_;
  Index pairs_, chunk_;
  SumCosts decay_, angle_;
  double along_path_;  // the relative error of one write, from its operands and sums
  Vector size_, error_,
      written_;            // [N/2, P]: the state without cancellation, its error, the last write
  Vector keys_, queries_;  // [R, N/2]: this token's pair moduli
  double alpha_ = 0;

  // Sums of magnitudes, for underflow.
  Vector values_;                                   // [T,P]
  Vector decayed_values_, all_writes_, state_sum_;  // [P]
  Vector weights_, key_sizes_;                      // [T]
  Vector recent_values_, recent_keys_;              // over the longest chunk
  double older_keys_ = 0;
};

}  // namespace

double modulus(double a, double b) {
  const double large = std::max(std::abs(a), std::abs(b)),
               small = std::min(std::abs(a), std::abs(b));
  const double ratio = large > 0 ? small / large : 0;
  return large * std::sqrt(1 + ratio * ratio);
}

RecurrenceBounds worst_case(const Recurrence<double>& r, const Contract& contract,
                            const Roundings& roundings) {
  return WorstCase(r, contract, roundings).solve();
}

}  // namespace mambacheck::reference
