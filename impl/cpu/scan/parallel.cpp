#include "cpu/scan/parallel.hpp"

#include <algorithm>

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/numeric/transpose.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
ParallelForm<Real>::ParallelForm(const Scan& scan, Index most_tokens)
    : C_transposed_(scan.N, most_tokens * scan.R),
      scores_(most_tokens * scan.R, most_tokens * scan.R),
      masked_(scores_.rows, scores_.rows),
      decays_(1, scores_.rows),
      weighted_x_(scores_.rows, scan.P),
      token_of_(1, scores_.rows),
      visible_(scores_.rows) {
  for (Index row = 0; row < scores_.rows; ++row) {
    const Index token = row / scan.R;
    token_of_.data[row] = static_cast<Real>(token);
    visible_[row] = (token + 1) * scan.R;
  }
}

template <class Real>
void ParallelForm<Real>::multiply_upper(const Chunk<Real>& chunk, Matrix<Real> left,
                                        Matrix<Real> right, Matrix<Real> out) const {
  constexpr Index kBand = std::max<Index>(kLanes<Real>, 8);
  const Index rows = chunk.tokens() * chunk.rank();
  for (Index row = 0; row < rows; row += kBand) {
    const Index count = std::min(kBand, rows - row);
    const Index first = (visible_[row] - chunk.rank()) / kLanes<Real> * kLanes<Real>;
    multiply(plain(left.row_range(row, count)), right.column_range(first, rows - first),
             out.row_range(row, count).column_range(first, rows - first));
  }
}

// Walks back through the tokens, keeping the decay from the present one to each later row.
template <class Real>
void ParallelForm<Real>::apply_mask(const Chunk<Real>& chunk) {
  const Index R = chunk.rank();
  const Index rows = chunk.tokens() * R;
  const Real* token_of = token_of_.data;
  Real* decays = decays_.data;
  std::fill_n(decays, rows, Real{1});
  for (Index t = chunk.tokens() - 1; t >= 0; --t) {
    const auto token = static_cast<Real>(t);
    const Real alpha = chunk.alpha()[t], gamma = chunk.gamma()[t];
    const Real both_taps = gamma + chunk.tap()[t + 1];
    for (Index r = 0; r < R; ++r) {
      const Real* scores = scores_[t * R + r];
      Real* masked = masked_[t * R + r];
      for_padded<Real>(rows, [=](Index i) {
        const Real later = both_taps * decays[i];
        masked[i] = scores[i] * (token_of[i] > token ? later : gamma);
      });
    }
    scale_rows(chunk.rows_of(chunk.x, t), both_taps * decays[rows - 1],
               chunk.rows_of(weighted_x_, t));
    for_padded<Real>(rows, [=](Index i) { decays[i] *= token_of[i] >= token ? alpha : 1; });
  }
}

template <class Real>
void ParallelForm<Real>::compute_mask(const Chunk<Real>& chunk) {
  if (chunk.keys_changed() && suits_dot_upper<Real>(chunk.B.columns)) {
    dot_upper(chunk.all_rows(chunk.B), chunk.C, chunk.rank(), scores_);
  } else if (chunk.keys_changed()) {
    transpose(chunk.all_rows(chunk.C), C_transposed_);
    multiply_upper(chunk, chunk.B, C_transposed_, scores_);
  }
  apply_mask(chunk);
}

template <class Real>
void ParallelForm<Real>::read_out(Chunk<Real>& chunk, Matrix<Real> h) {
  const Matrix<Real> y = chunk.all_rows(chunk.y);
  multiply(plain(chunk.C), h, y, {}, &chunk.prefetcher);
  multiply(transposed(masked_, visible_.data()), chunk.all_rows(chunk.x), y, {y, decays_.data, 1},
           &chunk.prefetcher);
}

template <class Real>
void ParallelForm<Real>::advance(Chunk<Real>& chunk, Matrix<Real> h) {
  compute_mask(chunk);
  read_out(chunk, h);
  const Matrix<Real> weighted_x = chunk.all_rows(weighted_x_);
  multiply(transposed(chunk.B), weighted_x, h, {h, decays_.data + weighted_x.rows - 1},
           &chunk.prefetcher);
}

template class ParallelForm<float>;
template class ParallelForm<double>;

}  // namespace mambacheck::impl::cpu
