#include "cpu/backward/values.hpp"

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
ReverseValues<Real>::ReverseValues(const Scan& scan, Index most_tokens)
    : dout_(most_tokens, scan.P), z_(most_tokens, scan.P), result_(most_tokens, scan.P) {}

template <class Real>
void ReverseValues<Real>::read_output(Pass<Real>& pass) {
  const Scan& scan = pass.scan;
  const Chunk<Real>& chunk = pass.chunk;
  const Head<Real>& head = pass.head;
  const Index tokens = chunk.tokens(), R = scan.R, P = scan.P;
  const auto given = [&](Index r) {
    return tokens_of(pass.gradient.out, chunk.range(), head.index, r);
  };
  if (!needs_y(scan)) {
    for (Index r = 0; r < R; ++r) read(given(r), chunk.rank_rows(pass.dy, r));
    return;
  }

  // Copied even if they could be used in place: a short loop overlaps its cache misses.
  read(given(0), dout_.row_range(0, tokens));
  if (present(scan.z)) read(gates_of(scan, chunk.range(), head.index), z_.row_range(0, tokens));
  const Real* skip = head.skip.data;
  for (Index row = 0; row < tokens * R; ++row) {
    const Index t = row / R, r = row % R;
    const Real *dout = dout_[t], *x = chunk.x[row], *y = chunk.y[row], *mimo_out = head.mimo_out[r];
    Real *dy = pass.dy[row], *dmimo_out = pass.sums.mimo_out[r];
    if (!present(scan.z)) {
      for_padded<Real>(P, [=](Index p) {
        dy[p] = dout[p] * mimo_out[p];
        dmimo_out[p] += dout[p] * (y[p] + skip[p] * x[p]);
      });
      continue;
    }
    const Real *z = z_[t], *mimo_z = head.mimo_z[r];
    Real *dz = result_[t], *dmimo_z = pass.sums.mimo_z[r];
    if (r == 0) for_padded<Real>(P, [=](Index p) { dz[p] = 0; });
    for_padded<Real>(P, [=](Index p) {
      const Real logit = z[p] * mimo_z[p], product = dout[p] * (y[p] + skip[p] * x[p]);
      const auto [open, closed] = sigmoids(logit);
      const Real gate = logit * open;
      const Real dlogit = product * mimo_out[p] * (open + gate * closed);
      dy[p] = dout[p] * mimo_out[p] * gate;
      dmimo_out[p] += product * gate;
      dz[p] += dlogit * mimo_z[p];
      dmimo_z[p] += dlogit * z[p];
    });
  }
  write(result_.row_range(0, tokens), gates_of(pass.gradient, chunk.range(), head.index));
}

template <class Real>
void ReverseValues<Real>::write_input(Pass<Real>& pass, const Slice& last_v) {
  const Scan& scan = pass.scan;
  const Chunk<Real>& chunk = pass.chunk;
  const Index tokens = chunk.tokens(), R = scan.R, P = scan.P;
  const auto wanted = [&](Index r) {
    return tokens_of(pass.gradient.x, chunk.range(), pass.head.index, r);
  };
  if (scan.dense) {
    for (Index r = 0; r < R; ++r) write(chunk.rank_rows(pass.dx, r), wanted(r));
    return;
  }

  set_zero(result_.row_range(0, tokens - 1));
  read(last_v, result_.row_range(tokens - 1, 1));
  const Real* skip = pass.head.skip.data;
  Real* dskip = pass.sums.skip.data;
  for (Index row = 0; row < tokens * R; ++row) {
    const Index t = row / R, r = row % R;
    const Real *v = chunk.v()[t], *x = chunk.x[row], *dx = pass.dx[row], *dy = pass.dy[row];
    const Real* mimo_x = pass.head.mimo_x[r];
    Real *dv = result_[t], *dmimo_x = pass.sums.mimo_x[r];
    for_padded<Real>(P, [=](Index p) {
      const Real total = dx[p] + skip[p] * dy[p];
      dskip[p] += dy[p] * x[p];
      dmimo_x[p] += total * v[p];
      dv[p] += total * mimo_x[p];
    });
  }
  write(result_.row_range(0, tokens), wanted(0));
}

template class ReverseValues<float>;
template class ReverseValues<double>;

}  // namespace mambacheck::impl::cpu
