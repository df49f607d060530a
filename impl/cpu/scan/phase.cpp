#include "cpu/scan/phase.hpp"

#include <cmath>
#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr long double kLongPi = std::numbers::pi_v<long double>;

// Beyond this, the few f64 roundings of one token's angle would exceed the contract in f64, or
// come near defeating wrap() in f32.
template <class Real>
constexpr double kLargeStep = kIsDouble<Real> ? kPi : 0x1p30;

double wrap(double angle) { return angle - nearest_integer(angle * (0.5 / kPi)) * (2 * kPi); }

template <Index Step, class Real>
void turn_pairs(Real* first, Real* second, const Real* cos, const Real* sin, Index pairs) {
  for_lanes(pairs, [=](Index k) {
    const Real a = first[k * Step], b = second[k * Step];
    first[k * Step] = a * cos[k] - b * sin[k];
    second[k * Step] = a * sin[k] + b * cos[k];
  });
}

}  // namespace

double wrap_exactly(long double angle) {
  return static_cast<double>(std::remainder(angle, 2 * kLongPi));
}

template <class Real>
Phase<Real>::Phase(const Scan& scan, Index most_tokens)
    : scan_(scan),
      inputs_(1, most_tokens * scan.S),
      rates_(1, inputs_.columns),
      angles_(1, inputs_.columns),
      cos_(1, inputs_.columns),
      sin_(1, inputs_.columns) {}

template <class Real>
void Phase<Real>::read_rates(Index batch, Index begin, Index tokens, Index head) {
  tokens_ = tokens;
  const Index S = scan_.S;
  double* inputs = inputs_.data;
  double* rates = rates_.data;
  read<double>(slice(scan_.angle, {batch, begin, head}, 1, 3), {inputs, tokens, S, S});
  // The frame turns by -phi.
  if (scan_.dense) {
    for_lanes(tokens * S, [=](Index i) { rates[i] = -inputs[i]; });
  } else {
    for_lanes(tokens * S, [=](Index i) { rates[i] = kPi * hyperbolic_tangent(inputs[i]); });
  }
}

template <class Real>
void Phase<Real>::wrap_large_steps(const double* dt) {
  const Index count = tokens_ * scan_.S;
  double* steps = angles_.data;
  Index large = 0;
  for (Index i = 0; i < count; ++i) large += std::abs(steps[i]) > kLargeStep<Real> ? 1 : 0;
  if (large == 0) return;
  for (Index i = 0; i < count; ++i) {
    if (std::abs(steps[i]) > kLargeStep<Real>) {
      const long double input = inputs_.data[i];
      const long double rate = scan_.dense ? -input : kLongPi * std::tanh(input);
      steps[i] = wrap_exactly(rate * dt[i / scan_.S]);
    }
  }
}

template <class Real>
void Phase<Real>::advance(const double* dt, double* angle) {
  const Index S = scan_.S;
  for (Index t = 0; t < tokens_; ++t) {
    scale_rows<double>({rates_.data + t * S, 1, S, S}, dt[t], {angles_.data + t * S, 1, S, S});
  }
  wrap_large_steps(dt);
  for (Index t = 0; t < tokens_; ++t) {
    double* row = angles_.data + t * S;
    for_lanes(S, [=](Index k) { row[k] = angle[k] = wrap(angle[k] + row[k]); });
  }
  const double* angles = angles_.data;
  Real* cos = cos_.data;
  Real* sin = sin_.data;
  for_lanes(tokens_ * S, [=](Index i) {
    const auto [c, s] = turn_of<Real>(angles[i]);
    cos[i] = c;
    sin[i] = s;
  });
}

template <class Real>
void Phase<Real>::turn(Index token, Matrix<Real> rows) const {
  const Index S = scan_.S;
  const Real* cos = cos_.data + token * S;
  const Real* sin = sin_.data + token * S;
  for (Index r = 0; r < rows.rows; ++r) {
    Real* row = rows[r];
    if (scan_.split_pairs) {
      turn_pairs<1>(row, row + scan_.N / 2, cos, sin, S);
    } else {
      turn_pairs<2>(row, row + 1, cos, sin, S);
    }
  }
}

template class Phase<float>;
template class Phase<double>;

}  // namespace mambacheck::impl::cpu
