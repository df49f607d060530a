#include "reference/budget/noisy_adjoint.hpp"

#include <algorithm>

#include "reference/budget/noisy_sums.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/budget/sizes.hpp"
#include "reference/gradients/backward.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

constexpr double kRowsInMean = 16;

// Smaller values would give slow subnormals.
double kept(double value) { return std::abs(value) < 0x1p-1000 ? 0 : value; }
double square(double value) { return kept(value * value); }

double squared_norm(const double* values, Index size) { return dot(values, values, size).sum; }

// The square of a dot product, or of what it would be if its terms did not cancel by chance.
double squared_dot(const double* a, const double* b, Index size) {
  const auto [sum, norm] = dot(a, b, size);
  return square(sum) + square(norm);
}

// Sizes of what a backward pass adds up, all squared. A gradient is a sum over paths from a write
// to a read. However they are grouped, a group is about as large as the root of its squares, even
// where the whole sum is small by chance.
class PathSizes {
 public:
  PathSizes(const Recurrence<double>& r, const Upstream<double>& up)
      : x(r.x.size()),
        B(r.B.size()),
        C(r.B.size()),
        taps(r.T),
        crossing(r.T),
        ends(r.T * r.N / 2),
        r_(r),
        up_(up),
        b_(pair_squares(r.B)),
        c_(pair_squares(r.C)),
        written_(r.T * r.N),
        reach_(r.T * r.R) {
    alpha_ = mapped(r.adt, [](double value) { return square(Math<double>::exp(value)); });
    sweep_forward();
    sweep_back();
    if (r.R > 1) add_later_scores();
  }

  Vector x, B, C;  // of a token's path to itself, with both taps, which a kernel may take out again
  Vector taps;     // [T], of the paths that start at a token
  Vector crossing;  // [T], of those that cross it
  Vector ends;      // [T,N/2], of those that start or end at it, in each pair

  [[nodiscard]] double weight(Index t) const { return square(r_.lam[t] * r_.dt[t] + next_tap(t)); }
  [[nodiscard]] double alpha(Index t) const { return alpha_[t]; }
  // How much larger a score is than if its terms had random signs.
  [[nodiscard]] double likeness() const { return score_terms_ > 0 ? scores_ / score_terms_ : 1; }

 private:
  // A pair's channels mix as it turns.
  [[nodiscard]] Vector pair_squares(Vector rows) const {
    for (double& value : rows) value = square(value);
    for (std::size_t row = 0; row < rows.size(); row += r_.N) {
      for (std::size_t i = row; i < row + 2 * r_.S; i += 2)
        rows[i] = rows[i + 1] = (rows[i] + rows[i + 1]) / 2;
    }
    return rows;
  }

  // For each channel of a state [N,P], summed over P.
  [[nodiscard]] Vector row_squares(const Vector& state) const {
    Vector norms(r_.N);
    for (Index n = 0; n < r_.N; ++n) norms[n] = std::sqrt(squared_norm(&state[n * r_.P], r_.P));
    return pair_squares(std::move(norms));
  }

  [[nodiscard]] double next_tap(Index t) const {
    return t + 1 < r_.T ? r_.one_minus_lam[t + 1] * r_.dt[t + 1] : 0;
  }

  // The same for one token's sum over ranks of keys (outer) values.
  [[nodiscard]] Vector outer(const Vector& keys, const Vector& values, Index t) const {
    Vector sums(r_.N);
    for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row) {
      const double norm = squared_norm(&values[row * r_.P], r_.P);
      for (Index n = 0; n < r_.N; ++n) sums[n] += keys[row * r_.N + n] * norm;
    }
    return sums;
  }

  void sweep_forward() {
    Vector state = row_squares(r_.h);
    const Vector write = row_squares(r_.write);
    for (Index n = 0; n < r_.N; ++n) state[n] += square(next_tap(-1)) * write[n];
    for (Index t = 0; t < r_.T; ++t) {
      const Vector writes = outer(b_, r_.x, t);
      const double w = weight(t);
      for (Index n = 0; n < r_.N; ++n) {
        written_[t * r_.N + n] = kept(alpha_[t] * state[n]);
        state[n] = written_[t * r_.N + n] + w * writes[n];
      }
    }
  }

  void sweep_back() {
    Vector read = row_squares(up_.h);
    for (Index t = r_.T - 1; t >= 0; --t) {
      const Vector writes = outer(b_, r_.x, t), reads = outer(c_, up_.y, t);
      const double w = weight(t);
      for (Index n = 0; n < r_.N; ++n) {
        const double before = written_[t * r_.N + n] / r_.P;
        read[n] += reads[n];
        const double starting = writes[n] * read[n] / r_.P;
        taps[t] += starting;
        crossing[t] += before * read[n];
        // The last token's stand for those that end in the final state too.
        ends[(t * r_.N + n) / 2] += w * starting + before * (t + 1 < r_.T ? reads[n] : read[n]);
      }
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
        reach_[row] = w * dot(&b_[row * r_.N], read.data(), r_.N).sum;
      for (double& value : read) value = kept(value * alpha_[t]);
      add_diagonal(t, w);
    }
  }

  void add_diagonal(Index t, double w) {
    const Index R = r_.R, N = r_.N, P = r_.P;
    for (Index i = t * R; i < (t + 1) * R; ++i) {
      for (Index j = t * R; j < (t + 1) * R; ++j) {
        const double terms = dot(&c_[i * N], &b_[j * N], N).sum,
                     qk = square(dot(&r_.C[i * N], &r_.B[j * N], N).sum) + terms,
                     yx = squared_dot(&up_.y[i * P], &r_.x[j * P], P);
        scores_ += qk, score_terms_ += terms;
        taps[t] += qk * yx;
        for (Index p = 0; p < P; ++p) x[j * P + p] += w * qk * square(up_.y[i * P + p]);
        for (Index n = 0; n < N; ++n) {
          B[j * N + n] += w * yx * c_[i * N + n];
          C[i * N + n] += w * yx * b_[j * N + n];
          ends[(t * N + n) / 2] += w * yx * c_[i * N + n] * b_[j * N + n];
        }
      }
    }
  }

  // Scores are rounded one by one. With several ranks, those errors remain where both the writes
  // and the reads cancel across ranks, and the operands' errors do not.
  void add_later_scores() {
    const Index R = r_.R, N = r_.N, P = r_.P;
    Vector shares(P);  // of each channel in the later reads
    for (Index i = 0; i < N * P; ++i) shares[i % P] += square(up_.h[i]);
    for (Index t = r_.T - 1; t >= 0; --t) {
      for (Index row = t * R; row < (t + 1) * R; ++row) {
        const double query = magnitude_sum(&c_[row * N], N);
        for (Index p = 0; p < P; ++p) shares[p] += query * square(up_.y[row * P + p]);
      }
      const double total = magnitude_sum(shares.data(), P);
      for (Index row = t * R; row < (t + 1) * R && total > 0; ++row) {
        for (Index p = 0; p < P; ++p)
          x[row * P + p] += reach_[row] * likeness() * (shares[p] / total);
      }
      for (double& share : shares) share = kept(share * alpha_[t]);
    }
  }

  const Recurrence<double>& r_;
  const Upstream<double>& up_;
  Vector b_, c_;    // [T,R,N]
  Vector alpha_;    // [T]
  Vector written_;  // [T,N], what reaches a token from before it
  Vector reach_;    // [T,R], of the terms of all scores that a key has a part in
  double scores_ = 0, score_terms_ = 0;  // on the diagonal
};

// The most tokens that the state remembers.
Index memory_of(const Recurrence<double>& r) {
  double now = 0, most = 1;
  for (const double adt : r.adt) most = std::max(most, now = now * Math<double>::exp(adt) + 1);
  return static_cast<Index>(std::ceil(most));
}

class NoisyAdjoint {
 public:
  NoisyAdjoint(const Recurrence<double>& r, const Upstream<double>& upstream, Noise& noise)
      : exact_(r),
        r_(r),
        up_(upstream),
        noise_(noise),
        u_(noise.units()),
        sizes_(r, upstream),
        chunk_(longest_chunk(r.T)),
        memory_(memory_of(r)),
        decays_(noisy_decays(r, noise)) {
    summing_ = (std::sqrt(chunk_ * r.R + r.N + r.P) + 2 * noise.sum_of(memory_)) * u_.accumulator;
    rounding_ = u_.operand + summing_ + noise.sum_of(memory_) * u_.state;
  }

  Adjoint<double> solve() && {
    perturb_operands();
    d_ = Backward<double>::solve(r_, up_);
    scale_tokens(d_.B, decays_.key_factor);
    scale_tokens(d_.C, decays_.query_factor);
    perturb_results();
    add_cancellation();
    add_underflow();
    return std::move(d_);
  }

 private:
  static void scale_tokens(Vector& values, const Vector& factors) {
    const std::size_t width = values.size() / factors.size();
    for (std::size_t t = 0; t < factors.size(); ++t) {
      for (std::size_t i = t * width; i < (t + 1) * width; ++i) values[i] *= factors[t];
    }
  }

  void round_pairs(std::span<double> rows, Index width, double relative) {
    noise_.scale_pairs(rows, r_.S, width, relative, 16 * u_.accumulator, u_.underflow);
  }

  void round_rows(Vector& rows, double relative) {
    for (std::size_t row = 0; row < rows.size(); row += r_.N)
      round_pairs(std::span(rows).subspan(row, r_.N), 1, relative);
  }

  void shift(std::span<double> values, const Vector& squared_sizes, double unit) {
    noise_.shift(values, roots(squared_sizes), unit);
  }

  // The rounding of a score or of a state spreads as that of the operands which it is multiplied
  // by, so each operand stands for two roundings.
  void perturb_operands() {
    r_.adt = decays_.adt;
    const auto [turn, final_turn, frame_error] = noisy_angles(exact_, noise_);
    // A slow phase is rounded alike for many tokens, which turns them against both states.
    for (Index i = 0; i < r_.T * r_.S; ++i)
      r_.phi[i] = turn[i] + (i < r_.S ? frame_error[i] : -turn[i - r_.S]);
    turn_pairs(up_.h.data(), frame_error, r_.P);
    // A token's weight, and the decay from or to the chunk's edge, may be narrow too.
    for (Vector* factors : {&decays_.key_factor, &decays_.query_factor})
      noise_.perturb(*factors, u_.operand, 0);
    scale_tokens(r_.B, decays_.key_factor);
    scale_tokens(r_.C, decays_.query_factor);

    const double twice = std::numbers::sqrt2 * rounding_;
    for (Vector* rows : {&r_.B, &r_.C}) round_rows(*rows, twice);
    for (Vector* values : {&r_.x, &up_.y}) noise_.perturb(*values, twice, u_.underflow);
    for (Vector* state : {&r_.h, &r_.write, &up_.h}) round_pairs(*state, r_.P, twice);
  }

  // Where inputs change slowly, the part of a sum that comes through a chunk's edge may be large
  // and cancel with the rest. It is about as large as the whole sum is at tokens nearer that edge.
  // A row of the gradient is in proportion to that of `operands`, times w on the way back.
  void add_partial_sums(Vector& sizes, const Vector& gradient, const Vector& operands,
                        bool back) const {
    const Index rows = r_.T * r_.R, width = std::ssize(gradient) / rows,
                depth = std::ssize(operands) / rows;
    Vector mean(width), peak(width);  // of the last few rows, and the largest such mean
    for (Index i = 0; i < rows; ++i) {
      const Index row = back ? rows - 1 - i : i, t = row / r_.R;
      const double weight = back ? sizes_.weight(t) : 1;
      const double scale = squared_norm(&operands[row * depth], depth) * weight;
      const double inverse = scale > 0x1p-500 ? 1 / scale : 0;
      const double decay = i % r_.R == 0 && i > 0 ? sizes_.alpha(back ? t + 1 : t) : 1;
      for (Index c = 0, at = row * width; c < width; ++c, ++at) {
        mean[c] = kept(mean[c] * decay);
        peak[c] = std::max(kept(peak[c] * decay), mean[c]);
        sizes[at] += peak[c] * scale;
        mean[c] += (square(gradient[at]) * inverse - mean[c]) / kRowsInMean;
      }
    }
  }

  void perturb_results() {
    add_partial_sums(sizes_.x, d_.x, r_.B, true);
    add_partial_sums(sizes_.B, d_.B, r_.x, true);
    add_partial_sums(sizes_.C, d_.C, up_.y, false);
    for (Vector* rows : {&d_.B, &d_.C}) round_rows(*rows, rounding_);
    for (Vector* state : {&d_.h, &d_.write}) round_pairs(*state, r_.P, rounding_);
    for (Vector* values : {&d_.x, &d_.adt, &d_.own_tap, &d_.previous_tap})
      noise_.perturb(*values, rounding_, 0);
    shift(d_.x, sizes_.x, rounding_);
    shift(d_.B, sizes_.B, rounding_);
    shift(d_.C, sizes_.C, rounding_);
    shift(d_.adt, sizes_.crossing, rounding_);
    shift(d_.own_tap, sizes_.taps, rounding_);
    shift(std::span(d_.previous_tap).subspan(1), sizes_.taps, rounding_);
  }

  // A state and its gradient are rounded once for a whole chunk. That error is in proportion to
  // all the paths through them, which slowly changing inputs make far larger than a token's terms.
  void add_state_terms(Vector& angle_terms) const {
    const Index P = r_.P, pairs = r_.N / 2;
    Vector shares(pairs), through(P);  // the paths that have started, in each channel
    for (Index i = 0; i < r_.T * pairs; ++i) shares[i % pairs] += sizes_.ends[i];
    const double all_pairs = magnitude_sum(shares.data(), pairs) * sizes_.likeness();
    if (!(all_pairs > 0)) return;
    for (double& share : shares) share *= std::min(chunk_, memory_) / square(memory_) / all_pairs;
    for (Index i = 0; i < r_.N * P; ++i) through[i % P] += d_.h[i] * r_.h[i];
    for (Index t = 0; t < r_.T; ++t) {
      for (double& paths : through) paths = kept(paths * sizes_.alpha(t));
      const double size = squared_norm(through.data(), P);
      for (Index k = 0; k < r_.S; ++k) angle_terms[t * r_.S + k] += shares[k] * size;
      for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row) {
        for (Index p = 0; p < P; ++p) through[p] += r_.x[row * P + p] * d_.x[row * P + p];
      }
    }
  }

  // A decay or an angle enters a running sum, so its gradient may be taken as a sum back from the
  // end, of C dC - B dB at each token. The paths that lie wholly after it cancel in that sum, but
  // their rounding errors stay.
  void add_cancellation() {
    const Index T = r_.T, R = r_.R, N = r_.N, S = r_.S;
    Vector decay_terms(T), angle_terms(T * S), pairs(N / 2);
    for (Index t = 0; t < T; ++t) {
      std::copy_n(&sizes_.ends[t * N / 2], N / 2, pairs.begin());
      for (Index row = t * R; row < (t + 1) * R; ++row) {
        for (const auto& [v, dv] : {std::pair(&r_.B[row * N], &d_.B[row * N]),
                                    std::pair(&r_.C[row * N], &d_.C[row * N])}) {
          decay_terms[t] += square(dot(v, dv, N).sum);
          for (Index k = 0, n = 0; n < N; ++k, n += 2) {
            pairs[k] += (square(v[n]) + square(v[n + 1])) * (square(dv[n]) + square(dv[n + 1])) / 2;
          }
        }
        decay_terms[t] += squared_dot(&r_.x[row * r_.P], &d_.x[row * r_.P], r_.P);
      }
      decay_terms[t] += magnitude_sum(pairs.data(), N / 2);
      std::copy_n(pairs.begin(), S, angle_terms.begin() + t * S);
    }

    add_state_terms(angle_terms);

    // The phase is carried from chunk to chunk, so this sum covers the whole sequence.
    angle_terms = roots(angle_terms), decay_terms = roots(decay_terms);
    d_.start_angle =
        add_later_errors(d_.phi, angle_terms, S, std::numbers::sqrt2 * rounding_, T, noise_);
    add_sum_errors(d_.phi, angle_terms, S, noise_);
    // A decay's terms must cancel in the accumulators: its gradient can be far smaller than they.
    const Index window = noise_.contract().sum_window;
    if (window == 0) return;
    add_later_errors(d_.adt, decay_terms, 1, summing_, window, noise_);
    add_sum_errors(d_.adt, decay_terms, 1, noise_);
  }

  static double largest_norm(const Vector& rows, Index width) {
    double largest = 0;
    for (std::size_t row = 0; row < rows.size(); row += width)
      largest = std::max(largest, squared_norm(&rows[row], width));
    return std::sqrt(largest);
  }

  // Any product of some factors of a path may underflow, and is then multiplied by the others.
  void add_underflow() {
    const auto at_least_one = [](double a, double b = 0) { return std::max({a, b, 1.0}); };
    const double k = at_least_one(largest_norm(r_.B, r_.N)),
                 q = at_least_one(largest_norm(r_.C, r_.N)),
                 x = at_least_one(largest_norm(r_.x, r_.P), largest_norm(r_.h, r_.P)),
                 dy = at_least_one(largest_norm(up_.y, r_.P), largest_norm(up_.h, r_.P)),
                 w = at_least_one(largest_norm(r_.dt, 1));
    const double unit = u_.underflow * std::sqrt(chunk_ * r_.R), across_n = std::sqrt(r_.N),
                 across_p = std::sqrt(r_.P);
    lose(d_.x, unit * w * k * q * dy / std::min(across_n, across_p), noise_);
    lose(d_.B, unit * w * q * x * dy / std::min(across_n, across_p), noise_);
    lose(d_.C, unit * w * k * x * dy / std::min(across_n, across_p), noise_);
    for (Vector* state : {&d_.h, &d_.write}) lose(*state, unit * w * q * dy, noise_);
    for (Vector* taps : {&d_.own_tap, &d_.previous_tap})
      lose(*taps, unit * k * q * x * dy / across_n, noise_);
    for (Vector* sums : {&d_.adt, &d_.phi, &d_.start_angle})
      lose(*sums, unit * w * k * q * x * dy * std::sqrt(r_.T) / std::max(across_n, across_p),
           noise_);
  }

  const Recurrence<double>& exact_;
  Recurrence<double> r_;
  Upstream<double> up_;
  Noise& noise_;
  const Noise::Units& u_;
  PathSizes sizes_;
  Index chunk_, memory_;
  NoisyDecays decays_;
  double summing_, rounding_;  // relative errors: of sums in accumulators, and of a stored result
  Adjoint<double> d_;
};

}  // namespace

Vector add_later_errors(std::span<double> gradients, std::span<const double> terms, Index width,
                        double unit, Index window, Noise& noise) {
  if (gradients.empty()) return {};
  const Index tokens = std::ssize(gradients) / width;
  const double fading = window >= tokens ? 1 : 1 - 0.5 / window;
  // The terms themselves are shifted, so that errors repeat where they do.
  Vector rounded(terms.begin(), terms.end()), sums(width);
  noise.shift(rounded, terms, unit);
  for (Index t = tokens - 1; t >= 0; --t) {
    for (Index k = 0, i = t * width; k < width; ++k, ++i)
      gradients[i] += sums[k] = sums[k] * fading + (rounded[i] - terms[i]);
  }
  return sums;
}

void add_sum_errors(std::span<double> gradients, std::span<const double> terms, Index width,
                    Noise& noise) {
  if (gradients.empty()) return;
  const Index chunk = longest_chunk(std::ssize(gradients) / width);
  Vector sizes(terms.begin(), terms.end());
  for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] += std::abs(gradients[i]);
  Vector around = window_sums(sizes, width, chunk);
  std::ranges::reverse(sizes);
  const Vector after = window_sums(sizes, width, chunk);
  for (std::size_t i = 0; i < around.size(); ++i) around[i] += after[after.size() - 1 - i];
  noise.shift(gradients, around, std::sqrt(chunk) / 2 * noise.units().accumulator);
}

void lose(std::span<double> values, double size, Noise& noise) {
  noise.perturb(values, 0, size);
  const double lean = size * noise.systematic_draw();
  for (double& value : values) value += value < 0 ? -lean : lean;
}

Fields<double> noisy_backward(const Case& problem, const Fields<double>& inputs, Noise& noise) {
  return Backward<double>::evaluate(
      problem, inputs, noise,
      {[&](const Recurrence<double>& r, const Upstream<double>& upstream) {
         return NoisyAdjoint(r, upstream, noise).solve();
       },
       [&](const Entries<double>& entries) { return noisy_diagonal_adjoint(entries, noise); }});
}

}  // namespace mambacheck::reference
