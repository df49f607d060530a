// The derivative of the recurrence. With k and q for B and C turned back by the summed angle, and
// w_s for both taps of token s,
//
//   g_t = alpha_t g_{t-1} + w_t k_t (outer) x_t        G_t = alpha_{t+1} G_{t+1} + q_t (outer) dy_t
//
// are the state and its gradient. One g is kept for each chunk. Only the angles' gradient is found
// by cancellation: the others are sums of their own terms, and stay exact under any decay.
#pragma once

#include "reference/gradients/adjoint.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

template <class Real>
Real inner_product(const Real* a, const Real* b, Index size) {
  if constexpr (std::is_same_v<Real, double>) {
    return dot(a, b, size).sum;
  } else {
    Real sum(0);
    for (Index i = 0; i < size; ++i) sum += a[i] * b[i];
    return sum;
  }
}

// Adds to each pair's entry the gradient of an angle that has turned rows [N, width].
template <class Real>
void add_turning(const Real* gradient, const Real* rows, Index width, std::span<Real> angles) {
  for (Index k = 0; k < std::ssize(angles); ++k) {
    for (Index a = 2 * k * width, b = a + width, end = b; a < end; ++a, ++b)
      angles[k] += gradient[b] * rows[a] - gradient[a] * rows[b];
  }
}

template <class Real>
class ChunkedAdjoint {
 public:
  ChunkedAdjoint(const Recurrence<Real>& r, const Upstream<Real>& upstream)
      : r_(r), up_(upstream), k_(r.B), q_(r.C), own_(r.T), weight_(r.T) {
    alpha_ = mapped(r.adt, [](const Real& value) -> Real { return Math<Real>::exp(value); });
    for (Index t = 0; t < r.T; ++t) {
      weight_[t] = own_[t] = r.lam[t] * r.dt[t];
      if (t > 0) weight_[t - 1] += previous_tap(t);
    }
    sum_angles();
    turn_rows(k_, -1);
    turn_rows(q_, -1);
    for (Vector* each : {&d_.adt, &d_.own_tap, &d_.previous_tap}) each->resize(r.T);
    d_.x.resize(r.x.size()), d_.B.resize(k_.size()), d_.C.resize(k_.size());
    d_.phi.resize(r.phi.size()), d_.start_angle.resize(r.S);
  }

  Adjoint<Real> solve() && {
    const Index length = std::max<Index>(kRowsInChunk / r_.R, 1);
    std::vector<Vector> states = {r_.h};
    const Real first_tap = previous_tap(0);
    for (std::size_t i = 0; i < r_.h.size(); ++i) states[0][i] += first_tap * r_.write[i];
    for (Index first = 0; first < r_.T; first += length)
      states.push_back(advanced(states.back(), chunk_at(first, length)));

    G_ = up_.h;
    turn_pairs(G_.data(), mapped(last_angle_, [](const Real& a) -> Real { return -a; }), r_.P);
    Vector later = up_.turn;
    add_turning<Real>(G_.data(), states.back().data(), r_.P, later);
    for (Index c = std::ssize(states) - 2; c >= 0; --c)
      differentiate(chunk_at(c * length, length), states[c]);
    differentiate_angles(std::move(later));

    d_.previous_tap[0] = inner_product(G_.data(), r_.write.data(), r_.N * r_.P);
    d_.write = mapped(G_, [first_tap](const Real& value) -> Real { return value * first_tap; });
    d_.h = std::move(G_);

    // The first angle turns only the input state. Without one, its gradient is exactly zero.
    const std::span<Real> first_angles(d_.phi.data(), r_.S);
    std::ranges::copy(up_.turn, first_angles.begin());
    add_turning<Real>(d_.h.data(), r_.h.data(), r_.P, first_angles);
    add_turning<Real>(d_.write.data(), r_.write.data(), r_.P, first_angles);
    return std::move(d_);
  }

 private:
  using Vector = std::vector<Real>;
  static constexpr Index kRowsInChunk = 32;  // a row is one rank of one token

  struct Chunk {
    Index first, tokens, rows;
    Vector since_start, to_end;  // the decay up to and with a token, and after it
  };

  [[nodiscard]] Real previous_tap(Index t) const { return r_.one_minus_lam[t] * r_.dt[t]; }

  void sum_angles() {
    Vector angles = r_.phi;
    sines_.resize(angles.size()), cosines_.resize(angles.size());
    vectorised<Real>([S = r_.S, size = r_.T * r_.S, angle = angles.data(), sine = sines_.data(),
                      cosine = cosines_.data()] {
      for (Index row = S; row < size; row += S) {
#pragma GCC ivdep
        for (Index i = row; i < row + S; ++i) angle[i] = Math<Real>::wrap(angle[i - S] + angle[i]);
      }
#pragma GCC ivdep
      for (Index i = 0; i < size; ++i) Math<Real>::sincos(angle[i], sine[i], cosine[i]);
    });
    last_angle_.assign(angles.end() - r_.S, angles.end());
  }

  void turn_rows(Vector& rows, double direction) const {
    for (Index row = 0; row < r_.T * r_.R; ++row) {
      for (Index k = 0, i = row / r_.R * r_.S; k < r_.S; ++k, ++i) {
        Real &a = rows[row * r_.N + 2 * k], &b = rows[row * r_.N + 2 * k + 1];
        const Real sine = sines_[i] * direction, turned = a * cosines_[i] - b * sine;
        b = a * sine + b * cosines_[i];
        a = turned;
      }
    }
  }

  [[nodiscard]] Chunk chunk_at(Index first, Index length) const {
    const Index tokens = std::min(length, r_.T - first);
    Chunk c{first, tokens, tokens * r_.R, Vector(tokens, alpha_[first]), Vector(tokens, Real(1))};
    for (Index t = 1, s = tokens - 2; t < tokens; ++t, --s) {
      c.since_start[t] = c.since_start[t - 1] * alpha_[first + t];
      c.to_end[s] = c.to_end[s + 1] * alpha_[first + s + 1];
    }
    return c;
  }

  static Vector product(const Real* a, const Real* b, Index rows, Index depth, Index columns) {
    Vector result(rows * columns);
    multiply_add(a, b, result.data(), rows, depth, columns);
    return result;
  }

  // Multiplies each token's run of values by its own factor.
  static Vector scaled(Vector values, const Vector& factors) {
    vectorised<Real>([data = values.data(), all = std::span(factors),
                      width = std::ssize(values) / std::ssize(factors)] {
      for (Index t = 0; t < std::ssize(all); ++t) {
        const Real factor = all[t];
        for (Index i = t * width; i < (t + 1) * width; ++i) data[i] *= factor;
      }
    });
    return values;
  }

  // The chunk's decay times the matrix, plus the sum over its rows of left (outer) factor * right.
  [[nodiscard]] Vector carried(Vector matrix, const Chunk& c, const Vector& left,
                               const Vector& right, const Vector& factors) const {
    const Real* rows = &right[c.first * r_.R * r_.P];
    matrix = scaled(std::move(matrix), {c.since_start.back()});
    multiply_add(transposed(&left[c.first * r_.R * r_.N], c.rows, r_.N).data(),
                 scaled(Vector(rows, rows + c.rows * r_.P), factors).data(), matrix.data(), r_.N,
                 c.rows, r_.P);
    return matrix;
  }

  [[nodiscard]] Vector weights_at_end(const Chunk& c) const {
    Vector weights = c.to_end;
    for (Index s = 0; s < c.tokens; ++s) weights[s] *= weight_[c.first + s];
    return weights;
  }

  [[nodiscard]] Vector advanced(const Vector& g, const Chunk& c) const {
    return carried(g, c, k_, r_.x, weights_at_end(c));
  }

  void differentiate(const Chunk& c, const Vector& g) {
    Vector through_later_tokens = across_edges(c, g);
    within(c, through_later_tokens);
    for (Index s = 0, t = c.first; s < c.tokens; ++s, ++t) {
      d_.own_tap[t] += through_later_tokens[s];
      if (t + 1 < r_.T) d_.previous_tap[t + 1] = through_later_tokens[s];
    }
    G_ = carried(std::move(G_), c, q_, up_.y, c.since_start);
  }

  // The paths that start before the chunk or end after it. Returns the gradient of each w.
  Vector across_edges(const Chunk& c, const Vector& g) {
    const Index R = r_.R, N = r_.N, P = r_.P, row = c.first * R;
    const Real *k = &k_[row * N], *q = &q_[row * N];
    const Vector weights = weights_at_end(c);
    const Vector dq = scaled(
        product(&up_.y[row * P], transposed(g.data(), N, P).data(), c.rows, P, N), c.since_start);
    const Vector dk = product(&r_.x[row * P], transposed(G_.data(), N, P).data(), c.rows, P, N);
    std::ranges::copy(dq, &d_.C[row * N]);
    std::ranges::copy(scaled(dk, weights), &d_.B[row * N]);
    std::ranges::copy(scaled(product(k, G_.data(), c.rows, N, P), weights), &d_.x[row * P]);

    Vector dw(c.tokens);
    Real leaving = c.since_start.back() * inner_product(G_.data(), g.data(), N * P), arriving(0);
    for (Index s = 0, t = c.tokens - 1; s < c.tokens; ++s, --t) {
      d_.adt[c.first + s] += leaving;
      dw[s] = c.to_end[s] * inner_product(k + s * R * N, &dk[s * R * N], R * N);
      leaving += dw[s] * weight_[c.first + s];
      arriving += inner_product(q + t * R * N, &dq[t * R * N], R * N);
      d_.adt[c.first + t] += arriving;
    }
    return dw;
  }

  // The paths from a token s of the chunk to a token t of it.
  void within(const Chunk& c, Vector& dw) {
    const Index R = r_.R, N = r_.N, P = r_.P, rows = c.rows, row = c.first * R;
    const Real *k = &k_[row * N], *q = &q_[row * N], *x = &r_.x[row * P], *dy = &up_.y[row * P];
    const Vector qk = product(q, transposed(k, rows, N).data(), rows, N, rows),
                 yx = product(dy, transposed(x, rows, P).data(), rows, P, rows);
    Vector masked_qk(qk.size()), masked_yx(qk.size()), decay(c.tokens, Real(1));
    for (Index t = 0; t < c.tokens; ++t) {
      Real crossing(0);
      for (Index s = 0; s <= t; ++s) {
        if (s < t) decay[s] *= alpha_[c.first + t];
        const Real mask = decay[s] * (s < t ? weight_ : own_)[c.first + s];
        Real path(0);
        for (Index i = t * R; i < (t + 1) * R; ++i) {
          for (Index at = i * rows + s * R, end = at + R; at < end; ++at) {
            path += qk[at] * yx[at];
            masked_qk[at] = mask * qk[at], masked_yx[at] = mask * yx[at];
          }
        }
        d_.adt[c.first + s] += crossing;
        crossing += mask * path;
        (s < t ? dw[s] : d_.own_tap[c.first + s]) += decay[s] * path;
      }
    }
    multiply_add(masked_yx.data(), k, &d_.C[row * N], rows, rows, N);
    multiply_add(transposed(masked_yx.data(), rows, rows).data(), q, &d_.B[row * N], rows, rows, N);
    multiply_add(transposed(masked_qk.data(), rows, rows).data(), dy, &d_.x[row * P], rows, rows,
                 P);
  }

  // A token's angle turns back the k and q of that token and of all later ones.
  void differentiate_angles(Vector later) {
    for (Index row = r_.T * r_.R - 1; row >= 0; --row) {
      add_turning<Real>(&k_[row * r_.N], &d_.B[row * r_.N], 1, later);
      add_turning<Real>(&q_[row * r_.N], &d_.C[row * r_.N], 1, later);
      std::ranges::copy(later, d_.phi.begin() + row / r_.R * r_.S);
    }
    turn_rows(d_.B, 1);
    turn_rows(d_.C, 1);
  }

  const Recurrence<Real>& r_;
  const Upstream<Real>& up_;
  Vector k_, q_;                 // [T,R,N]
  Vector own_, weight_, alpha_;  // [T]
  Vector sines_, cosines_;       // [T,S]
  Vector last_angle_;            // [S]
  Vector G_;                     // [N,P], after the chunk at hand
  Adjoint<Real> d_;
};

}  // namespace mambacheck::reference
