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
  // Adds the bias to each token's row of B or C, and turns it into that token's frame.
  void turn(Matrix<Real> from, const Real* bias, Matrix<Real> to) const;

  // A row for each token. The frame turns by a rate times dt.
  [[nodiscard]] Matrix<double> inputs() const { return inputs_; }
  [[nodiscard]] Matrix<double> rates() const { return rates_; }
  [[nodiscard]] Matrix<Real> cos() const { return cos_; }
  [[nodiscard]] Matrix<Real> sin() const { return sin_; }

 private:
  void form_large_steps(Index token, double dt);
  template <Index Step>
  void turn_pairs(Matrix<Real> from, const Real* bias, Matrix<Real> to) const;
  void turn_vectors(Matrix<Real> from, const Real* bias, Matrix<Real> to) const;

  const Scan& scan_;
  Index tokens_ = 0;
  Buffer<double> inputs_, rates_;  // [tokens,S]
  Buffer<double> largest_rates_;   // [1,tokens]
  Buffer<double> large_steps_;     // [1,S]
  Buffer<Real> cos_, sin_;         // [tokens,S]
};

}  // namespace mambacheck::impl::cpu
