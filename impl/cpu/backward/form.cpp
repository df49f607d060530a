#include "cpu/backward/form.hpp"

#include <algorithm>

#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/numeric/transpose.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
ReverseForm<Real>::ReverseForm(const Scan& scan, Index most_tokens)
    : ParallelForm<Real>(scan, most_tokens),
      x_transposed_(scan.P, most_tokens * scan.R),
      dy_transposed_(scan.P, most_tokens * scan.R),
      keys_transposed_(scan.N, most_tokens * scan.R),
      dscores_(most_tokens * scan.R, most_tokens * scan.R),
      paths_(most_tokens, dscores_.rows),
      entering_(1, dscores_.rows),
      leaving_(1, dscores_.rows),
      weights_(1, dscores_.rows),
      scratch_(1, std::max(dscores_.rows, scan.P)) {}

template <class Real>
void ReverseForm<Real>::skip(Chunk<Real>& chunk, Matrix<Real> h, Matrix<Real> next) {
  Real decay = 1;
  for (Index t = chunk.tokens() - 1; t >= 0; --t) {
    scale_rows(chunk.rows_of(chunk.x, t), (chunk.gamma()[t] + chunk.tap()[t + 1]) * decay,
               chunk.rows_of(this->weighted_x_, t));
    decay *= chunk.alpha()[t];
  }
  multiply(transposed(chunk.B), chunk.all_rows(this->weighted_x_), next, {h, &decay},
           &chunk.prefetcher);
}

// The terms with h and dh, as yet without their decays and weights. dC and dB are formed
// transposed, since they are smaller than the states.
template <class Real>
void ReverseForm<Real>::reverse_states(Pass<Real>& pass, Matrix<Real> h) {
  Chunk<Real>& chunk = pass.chunk;
  const Index rows = chunk.tokens() * chunk.rank();
  const Matrix<Real> keys = keys_transposed_.column_range(0, rows);
  transpose(chunk.all_rows(pass.dy), dy_transposed_);
  multiply(plain(h), dy_transposed_, keys, {}, &chunk.prefetcher);
  transpose(keys, pass.dC);
  transpose(chunk.all_rows(chunk.x), x_transposed_);
  multiply(plain(pass.dh), x_transposed_, keys, {}, &chunk.prefetcher);
  transpose(keys, pass.dB);
  multiply(plain(chunk.B), pass.dh, chunk.all_rows(pass.dx), {}, &chunk.prefetcher);
  for (Index i = 0; i < rows; ++i) {
    entering_.data[i] = this->decays_.data[i] * dot(chunk.C[i], pass.dC[i], h.rows);
    leaving_.data[i] = dot(chunk.x[i], pass.dx[i], h.columns);
  }
}

// Walks back through the tokens as apply_mask() does, and turns x dy' into the scores' gradient.
template <class Real>
void ReverseForm<Real>::reverse_mask(Pass<Real>& pass) {
  const Chunk<Real>& chunk = pass.chunk;
  const Index R = chunk.rank(), rows = chunk.tokens() * R;
  const Real* token_of = this->token_of_.data;
  Real* decays = scratch_.data;
  std::fill_n(decays, rows, Real{1});
  for (Index t = chunk.tokens() - 1; t >= 0; --t) {
    const auto token = static_cast<Real>(t);
    const Real alpha = chunk.alpha()[t], gamma = chunk.gamma()[t];
    const Real both_taps = gamma + chunk.tap()[t + 1], to_end = decays[rows - 1];
    Real* paths = paths_[t];
    for_padded<Real>(rows, [=](Index i) { paths[i] = 0; });
    double own = 0, beyond = 0;
    for (Index row = t * R; row < (t + 1) * R; ++row) {
      const Real* scores = this->scores_[row];
      Real* dscores = dscores_[row];
      for (Index i = t * R; i < (t + 1) * R; ++i) own += scores[i] * dscores[i];
      for_padded<Real>(rows, [=](Index i) {
        const Real decayed = dscores[i] * decays[i];
        paths[i] += token_of[i] > token ? decayed * scores[i] : 0;
        dscores[i] = decayed * (token_of[i] > token ? both_taps : gamma);
      });
      beyond += to_end * leaving_.data[row];
      weights_.data[row] = both_taps * to_end;
    }
    pass.dnext_tap.data[t] = beyond + sum_of(paths, rows);
    pass.dgamma.data[t] = own + pass.dnext_tap.data[t];
    for_padded<Real>(rows, [=](Index i) { decays[i] *= token_of[i] >= token ? alpha : 1; });
  }
}

// `through` is the sum of the paths that cross the whole chunk.
template <class Real>
void ReverseForm<Real>::sum_paths(Pass<Real>& pass, Real through) {
  const Chunk<Real>& chunk = pass.chunk;
  const Index R = chunk.rank(), rows = chunk.tokens() * R;
  const Real* token_of = this->token_of_.data;
  Real* open = entering_.data;  // begun before the token, to each row that is still to come
  double beyond = through;
  for (Index t = 0; t < chunk.tokens(); ++t) {
    pass.dadt.data[t] = beyond + sum_of(open, rows);
    const auto token = static_cast<Real>(t);
    const Real both_taps = chunk.gamma()[t] + chunk.tap()[t + 1];
    const Real* paths = paths_[t];
    for_padded<Real>(
        rows, [=](Index i) { open[i] = token_of[i] > token ? open[i] + both_taps * paths[i] : 0; });
    for (Index i = t * R; i < (t + 1) * R; ++i) beyond += weights_.data[i] * leaving_.data[i];
  }
}

template <class Real>
void ReverseForm<Real>::reverse(Pass<Real>& pass, Matrix<Real> h) {
  Chunk<Real>& chunk = pass.chunk;
  const Index rows = chunk.tokens() * chunk.rank(), last = rows - 1, P = h.columns;
  const Real* decays = this->decays_.data;
  const Index* visible = this->visible_.data();
  reverse_states(pass, h);
  this->multiply_upper(chunk, chunk.x, dy_transposed_, dscores_);
  reverse_mask(pass);

  Real* columns = scratch_.data;
  for_padded<Real>(P, [=](Index p) { columns[p] = 0; });
  for (Index n = 0; n < h.rows; ++n) {
    const Real* state = h[n];
    const Real* dstate = pass.dh[n];
    for_padded<Real>(P, [=](Index p) { columns[p] += state[p] * dstate[p]; });
  }
  sum_paths(pass, decays[last] * sum_of(columns, P));

  const Matrix<Real> dC = chunk.all_rows(pass.dC);
  multiply(transposed(dscores_, visible), chunk.all_rows(chunk.B), dC, {dC, decays, 1},
           &chunk.prefetcher);
  // Read from its last element back, an upper triangle is a lower one.
  const auto add_upper = [&](Matrix<Real> triangle, Matrix<Real> right, Matrix<Real> to) {
    const Matrix<Real> out = chunk.all_rows(to).upside_down();
    multiply({triangle[last] + last, -triangle.stride, -1, visible},
             chunk.all_rows(right).upside_down(), out, {out, weights_.data + last, -1},
             &chunk.prefetcher);
  };
  add_upper(dscores_, chunk.C, pass.dB);
  add_upper(this->masked_, pass.dy, pass.dx);

  const Matrix<Real> decayed_dy = chunk.all_rows(this->weighted_x_);
  for (Index i = 0; i < rows; ++i) {
    scale_rows(pass.dy.row_range(i, 1), decays[i], decayed_dy.row_range(i, 1));
  }
  multiply(transposed(chunk.C), decayed_dy, pass.dh, {pass.dh, decays + last}, &chunk.prefetcher);
}

template class ReverseForm<float>;
template class ReverseForm<double>;

}  // namespace mambacheck::impl::cpu
