#include "cpu/scan/recurrent.hpp"

#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/sweep.hpp"
#include "cpu/numeric/tiles.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
RecurrentForm<Real>::RecurrentForm(const Scan& scan, Index /*most_tokens*/)
    : weighted_x_(2 * scan.R, scan.P) {}

template <class Real>
void RecurrentForm<Real>::advance(Chunk<Real>& chunk, Matrix<Real> h) {
  const auto weigh = [&](Index token, Real weight, Index slot) {
    scale_rows(chunk.rows_of(chunk.x, token), weight, chunk.rows_of(weighted_x_, slot));
  };
  const auto update = [&](Real decay, Index first_token, Index taps) {
    multiply(transposed(chunk.rows_of(chunk.B, first_token, taps)),
             chunk.rows_of(weighted_x_, 0, taps), h, {h, &decay});
  };

  for (Index t = 0; t < chunk.tokens(); ++t) {
    const Real alpha = chunk.alpha()[t];
    // The first token's second tap is in h already.
    const Index earlier = t > 0 && chunk.has_two_taps() ? 1 : 0;
    if (earlier > 0) weigh(t - 1, alpha * chunk.tap()[t], 0);
    weigh(t, chunk.gamma()[t], earlier);
    if (chunk.rank() == 1) {
      chunk.prefetcher.fetch_some();
      sweep<Real>({alpha, chunk.B.row_range(t - earlier, 1 + earlier), weighted_x_, chunk.C[t]}, h,
                  chunk.y[t]);
      continue;
    }
    update(alpha, t - earlier, 1 + earlier);
    multiply(plain(chunk.rows_of(chunk.C, t)), h, chunk.rows_of(chunk.y, t), {}, &chunk.prefetcher);
  }
  const Real next_tap = chunk.tap()[chunk.tokens()];
  if (next_tap != 0) {
    weigh(chunk.tokens() - 1, next_tap, 0);
    update(1, chunk.tokens() - 1, 1);
  }
}

template class RecurrentForm<float>;
template class RecurrentForm<double>;

}  // namespace mambacheck::impl::cpu
