// The angle of the turned frame, which is formed, summed and wrapped in f64 at every precision.
#pragma once

#include "common/problem.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// The same point of the circle, in [-pi, pi], however large the angle. Slow.
double wrap_exactly(long double angle);

template <class Real>
class Phase {
 public:
  Phase(const Scan& scan, Index most_tokens);

  // Reads the angles of some tokens. Heads whose angles are the same memory need one call.
  void read_rates(Index batch, Index begin, Index tokens, Index head);
  // Moves a head's angle over those tokens, and notes the turn at each.
  void advance(const double* dt, double* angle);
  // Turns the pairs of some rows, of B or C, into the frame of a token.
  void turn(Index token, Matrix<Real> rows) const;

 private:
  void wrap_large_steps(const double* dt);

  const Scan& scan_;
  Index tokens_ = 0;
  // Each is [tokens,S] in one row, so that short rows still fill vectors.
  Buffer<double> inputs_, rates_, angles_;
  Buffer<Real> cos_, sin_;
};

}  // namespace mambacheck::impl::cpu
