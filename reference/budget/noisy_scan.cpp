#include "reference/budget/noisy_scan.hpp"

#include <algorithm>
#include <numbers>

#include "reference/budget/noisy_sums.hpp"
#include "reference/budget/other_algorithms.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/fields.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

constexpr Index kChunk = 64;

class NoisyScan {
 public:
  NoisyScan(const Recurrence<double>& r, Noise& noise)
      : r_(r),
        noise_(noise),
        u_(noise.units()),
        others_(r, noise),
        chunk_terms_(longest_chunk(r.T) * r.R),
        x_(r.x) {
    y_.reserve(x_.size());
    noise_.narrow_operand(x_);
    decays_ = noisy_decays(r, noise);
    alpha_ = mapped(decays_.adt, [](double value) { return Math<double>::exp(value); });
    angles_ = noisy_angles(r, noise);
    set_weights();
  }

  Solution<double> solve() && {
    h_ = r_.write;
    for (double& value : h_) value *= first_tap_;
    noise_.store_pairs(h_, r_.S, r_.P, 4);
    for (std::size_t i = 0; i < h_.size(); ++i) h_[i] += r_.h[i];

    for (Index first = 0; first < r_.T; first += kChunk)
      chunk(first, std::min(kChunk, r_.T - first));

    noise_.shift_by_underflow(y_, magnitude_sum(r_.x.data(), std::ssize(r_.x)),
                              [&] { return reach_of_scores(); });

    // A kernel that works in the other frame turns the state on its way in and out.
    noise_.scale_pairs(h_, r_.S, r_.P, std::sqrt(chunk_terms_) * u_.accumulator,
                       16 * u_.accumulator, u_.underflow);
    turn_pairs(h_.data(), angles_.final_turn, r_.P);
    turn_pairs(h_.data(), angles_.frame_error, r_.P);
    return {std::move(y_), std::move(h_), std::move(angles_.final_turn)};
  }

 private:
  // A key carries both its taps at once. The second is taken out of the diagonal again.
  void set_weights() {
    Vector own(r_.T), previous(r_.T);
    for (Index t = 0; t < r_.T; ++t) {
      own[t] = r_.lam[t] * r_.dt[t];
      previous[t] = r_.one_minus_lam[t] * r_.dt[t];
    }
    noise_.store(own);
    noise_.store(previous);
    first_tap_ = previous[0];
    look_ahead_.assign(previous.begin() + 1, previous.end());
    look_ahead_.push_back(0);
    weight_ = std::move(own);
    for (Index t = 0; t < r_.T; ++t) weight_[t] += look_ahead_[t];
    noise_.store(weight_);
  }

  // A score that underflows loses its value's share, over the longest chunk.
  [[nodiscard]] Vector reach_of_scores() const {
    Vector reach(r_.T * r_.P);
    for (Index row = 0; row < r_.T * r_.R; ++row) {
      for (Index p = 0; p < r_.P; ++p)
        reach[row / r_.R * r_.P + p] += std::abs(r_.x[row * r_.P + p]);
    }
    reach = window_sums(reach, r_.P, longest_chunk(r_.T));
    const Rows<double> for_each_rank{.data = reach.data(), .token = r_.P, .channel = 1};
    return for_each_rank.gather({0, 0, r_.T}, 0, r_.R, r_.P);
  }

  static Vector rows_of(const Vector& all, Index first, Index count, Index width) {
    return {all.begin() + first * width, all.begin() + (first + count) * width};
  }

  // Multiplies each token's run of values by its own factor.
  static void scale_tokens(Vector& values, const double* factors, Index tokens) {
    vectorised([=, data = values.data(), width = std::ssize(values) / tokens] {
      for (Index t = 0; t < tokens; ++t) {
        const double factor = factors[t];
        for (Index i = t * width; i < (t + 1) * width; ++i) data[i] *= factor;
      }
    });
  }

  void set_turns(Index first, Index tokens) {
    sines_.resize(tokens * r_.S), cosines_.resize(sines_.size());
    vectorised([count = tokens * r_.S, turn = angles_.turn.data() + first * r_.S,
                sine = sines_.data(), cosine = cosines_.data()] {
#pragma omp simd
      for (Index i = 0; i < count; ++i) Math<double>::sincos(turn[i], sine[i], cosine[i]);
    });
  }

  // A chunk of B or C, times each token's factor, as [N, tokens * R].
  void turn_back(const Vector& all, const Vector& factors, Index first, Index tokens, Vector& to) {
    to.resize(tokens * r_.R * r_.N), scratch_.resize(to.size());
    vectorised([tokens, R = r_.R, N = r_.N, S = r_.S, sine = sines_.data(),
                cosine = cosines_.data(), source = &all[first * r_.R * r_.N],
                factor_of = &factors[first], target = scratch_.data()] {
      for (Index t = 0; t < tokens; ++t) {
        const double factor = factor_of[t], *s = sine + t * S, *c = cosine + t * S;
        for (Index row = t * R; row < (t + 1) * R; ++row) {
          const double* from = source + row * N;
          double* turned = target + row * N;
#pragma omp simd
          for (Index k = 0; k < S; ++k) {
            const double a = from[2 * k] * factor, b = from[2 * k + 1] * factor;
            turned[2 * k] = a * c[k] + b * s[k];
            turned[2 * k + 1] = b * c[k] - a * s[k];
          }
#pragma omp simd
          for (Index n = 2 * S; n < N; ++n) turned[n] = from[n] * factor;
        }
      }
    });
    transpose(scratch_.data(), tokens * r_.R, r_.N, to.data());
  }

  // [tokens + 1, tokens + 1]: at (t + 1, s + 1), the decay from after token s to after token t.
  Vector decays(Index first, Index tokens) {
    const Index width = tokens + 1;
    Vector table(width * width);
    vectorised([=, data = table.data(), alpha = &alpha_[first]] {
      data[0] = 1;
      for (Index t = 1; t < width; ++t) {
        for (Index s = 0; s < t; ++s) {
          const double decay = data[(t - 1) * width + s] * alpha[t - 1];
          data[t * width + s] = decay < 0x1p-600 ? 0 : decay;  // subnormals are slow
        }
        data[t * width + t] = 1;
      }
    });
    noise_.perturb(table, 0, u_.wide_underflow);
    return table;
  }

  // What the chunk's own tokens add to y.
  void add_scores(const Vector& queries, const Vector& keys, const Vector& decay, const Vector& x,
                  Vector& y) {
    const Index rows = std::ssize(y) / r_.P, tokens = rows / r_.R;
    Vector scores(rows * rows), factors(rows);
    multiply_add(queries.data(), keys.data(), scores.data(), rows, r_.N, rows,
                 {Triangle::result, r_.R});
    vectorised([&, R = r_.R] {
      for (Index t = 0; t < tokens; ++t) {
        const double* factor = &decay[(t + 1) * (tokens + 1) + 1];
        if (R > 1) {
          for (Index s = 0; s <= t; ++s) std::fill_n(&factors[s * R], R, factor[s]);
          factor = factors.data();
        }
        for (Index i = t * R * rows; i < (t + 1) * R * rows; i += rows) {
#pragma omp simd
          for (Index j = 0; j < (t + 1) * R; ++j) scores[i + j] *= factor[j];
        }
      }
    });
    noise_.store(scores, chunk_terms_ + r_.N);
    for (Index i = 0; i < rows; ++i) {
      std::fill(scores.begin() + i * rows + (i / r_.R + 1) * r_.R, scores.begin() + (i + 1) * rows,
                0);
    }
    multiply_add(scores.data(), x.data(), y.data(), rows, rows, r_.P, {Triangle::left, r_.R});
  }

  void subtract_look_ahead(Index first, Index tokens, const Vector& x, Vector& y) {
    const Index R = r_.R;
    const double *B = &r_.B[first * R * r_.N], *C = &r_.C[first * R * r_.N];
    Vector dots(tokens * R * R), spreads(dots.size()), diagonal(y.size());
    for (Index i = 0; i < tokens * R; ++i) {
      for (Index j = 0; j < R; ++j) {
        const auto [sum, norm] = dot(C + i * r_.N, B + (i / R * R + j) * r_.N, r_.N);
        dots[i * R + j] = sum, spreads[i * R + j] = norm;
      }
    }
    // One draw stands for the rounding of both factors of every term.
    noise_.shift(dots, spreads,
                 std::numbers::sqrt2 * (u_.operand + std::sqrt(r_.N) * u_.accumulator));
    noise_.store(dots, r_.N);
    for (Index t = 0; t < tokens; ++t) {
      multiply_add(&dots[t * R * R], &x[t * R * r_.P], &diagonal[t * R * r_.P], R, R, r_.P);
    }
    noise_.store(diagonal);
    scale_tokens(diagonal, &look_ahead_[first], tokens);
    broadcast(y, diagonal, [](double& value, double term) { value -= term; });
  }

  void update_state(const Vector& keys, const Vector& decay, Vector x, Index tokens) {
    const Index rows = tokens * r_.R;
    const double* to_end = &decay[tokens * (tokens + 1)];
    scale_tokens(x, to_end + 1, tokens);
    noise_.store(x, chunk_terms_);
    scale_tokens(h_, to_end, 1);
    multiply_add(keys.data(), x.data(), h_.data(), r_.N, rows, r_.P);
    // A recurrent kernel rounds its state at every token.
    noise_.scale_pairs(h_, r_.S, r_.P, noise_.sum_of(tokens) * (2 * u_.accumulator + u_.state), 0,
                       u_.state > 0 ? tokens * u_.underflow : 0);

    // In a longer chunk than this one, the values of earlier tokens underflow too.
    if (std::ssize(key_sums_) > longest_chunk(r_.T) / kChunk) key_sums_.erase(key_sums_.begin());
    key_sums_.emplace_back(r_.N);
    Vector totals(r_.N);
    for (Index n = 0; n < r_.N; ++n) {
      key_sums_.back()[n] = magnitude_sum(&keys[n * rows], rows);
      for (const Vector& sums : key_sums_) totals[n] += sums[n];
    }
    noise_.shift_by_underflow(h_, magnitude_sum(totals.data(), r_.N), [&] {
      Vector reach(h_.size());
      for (Index n = 0; n < r_.N; ++n) std::fill_n(&reach[n * r_.P], r_.P, totals[n]);
      return reach;
    });
  }

  void chunk(Index first, Index tokens) {
    const Index rows = tokens * r_.R;
    Vector &keys = keys_, &queries = queries_;
    set_turns(first, tokens);
    turn_back(r_.B, decays_.key_factor, first, tokens, keys);
    turn_back(r_.C, decays_.query_factor, first, tokens, queries);
    noise_.store_pairs(keys, r_.S, rows, 0);
    Vector weights(rows);
    for (Index row = 0; row < rows; ++row) weights[row] = weight_[first + row / r_.R];
    multiply_each(keys, weights);
    // A narrow state errs within the chunk too, in what it held and in what is written to it.
    const double stored = u_.operand + noise_.sum_of(tokens) * u_.state;
    noise_.scale_pairs(keys, r_.S, rows, stored + std::sqrt(r_.N) * u_.accumulator, 0,
                       u_.underflow);
    noise_.store_pairs(queries, r_.S, rows, r_.N);
    transpose(queries.data(), r_.N, rows, scratch_.data());
    queries.swap(scratch_);

    const Vector decay = decays(first, tokens), x = rows_of(x_, first, tokens, r_.R * r_.P);
    Vector state = h_, y(x.size()), since_start(tokens);
    noise_.scale_pairs(state, r_.S, r_.P, stored + std::sqrt(chunk_terms_) * u_.accumulator, 0,
                       u_.underflow);
    multiply_add(queries.data(), state.data(), y.data(), rows, r_.N, r_.P);
    for (Index t = 0; t < tokens; ++t) since_start[t] = decay[(t + 1) * (tokens + 1)];
    scale_tokens(y, since_start.data(), tokens);

    add_scores(queries, keys, decay, x, y);
    others_.add_errors({tokens, queries, keys, x, std::span(alpha_).subspan(first, tokens), h_}, y);
    noise_.accumulate(y, chunk_terms_);
    subtract_look_ahead(first, tokens, x, y);
    noise_.accumulate(y, chunk_terms_ + r_.N);
    y_.insert(y_.end(), y.begin(), y.end());
    update_state(keys, decay, x, tokens);
  }

  const Recurrence<double>& r_;
  Noise& noise_;
  const Noise::Units& u_;
  OtherAlgorithms others_;
  Index chunk_terms_;
  Vector x_, y_, h_;
  NoisyDecays decays_;
  NoisyAngles angles_;
  Vector alpha_, weight_, look_ahead_;  // [T]
  double first_tap_ = 0;
  std::vector<Vector> key_sums_;                       // of the last few chunks
  Vector sines_, cosines_, keys_, queries_, scratch_;  // of one chunk
};

}  // namespace

Solution<double> noisy_scan(const Recurrence<double>& recurrence, Noise& noise) {
  return NoisyScan(recurrence, noise).solve();
}

}  // namespace mambacheck::reference
