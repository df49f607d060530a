#include "cpu/scan/phase.hpp"

#include <cmath>
#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/pack.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr long double kLongPi = std::numbers::pi_v<long double>;

// A token's angle beyond this is formed in long double. In f64, its few roundings would otherwise
// exceed the contract; in f32, the limit only keeps wrap() within its range.
template <class Real>
constexpr double kLargeStep = kIsDouble<Real> ? kPi : 0x1p30;

double wrap(double angle) { return angle - nearest_integer(angle * (0.5 / kPi)) * (2 * kPi); }

double largest_magnitude(const double* values, Index count) {
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (Index i = 0; i < count; ++i) {
    largest = std::abs(values[i]) > largest ? std::abs(values[i]) : largest;
  }
  return largest;
}

// Turns the adjacent pairs of a vector, by the angles in one half of cos and sin.
template <std::size_t Half, class Real, std::size_t... I>
[[gnu::always_inline]] inline Pack<Real> turned(Pack<Real> pairs, Pack<Real> cos, Pack<Real> sin,
                                                std::index_sequence<I...> /*lanes*/) {
  constexpr std::size_t kCount = sizeof...(I), kFirst = Half * kCount / 2;
  return pairs * __builtin_shufflevector(cos, cos, (kFirst + I / 2)...) +
         __builtin_shufflevector(pairs, pairs, (I ^ 1)...) *
             __builtin_shufflevector(-sin, sin, (kFirst + I / 2 + I % 2 * kCount)...);
}

}  // namespace

double wrap_exactly(long double angle) {
  return static_cast<double>(std::remainder(angle, 2 * kLongPi));
}

template <class Real>
Phase<Real>::Phase(const Scan& scan, Index most_tokens)
    : scan_(scan),
      inputs_(most_tokens, scan.S),
      rates_(most_tokens, scan.S),
      largest_rates_(1, most_tokens),
      large_steps_(1, scan.S),
      cos_(most_tokens, scan.S),
      sin_(most_tokens, scan.S) {}

// A rate is -phi / dt, as the frame turns against the state.
template <class Real>
void Phase<Real>::read_rates(Index batch, Index begin, Index tokens, Index head) {
  tokens_ = tokens;
  const Index S = scan_.S;
  read(slice(scan_.angle, {batch, begin, head}, 1, 3), inputs_.row_range(0, tokens));
  for (Index t = 0; t < tokens; ++t) {
    const double* inputs = inputs_[t];
    double* rates = rates_[t];
    if (scan_.dense) {
      for_padded<double>(S, [=](Index k) { rates[k] = -inputs[k]; });
    } else {
      for_padded<double>(S, [=](Index k) { rates[k] = kPi * hyperbolic_tangent(inputs[k]); });
    }
    largest_rates_.data[t] = scan_.dense ? largest_magnitude(rates, S) : kPi;
  }
}

template <class Real>
void Phase<Real>::form_large_steps(Index token, double dt) {
  for (Index k = 0; k < scan_.S; ++k) {
    double& step = large_steps_.data[k];
    step = rates_[token][k] * dt;
    if (std::abs(step) > kLargeStep<Real>) {
      const long double input = inputs_[token][k];
      step = wrap_exactly((scan_.dense ? -input : kLongPi * std::tanh(input)) * dt);
    }
  }
}

template <class Real>
void Phase<Real>::advance(const double* dt, double* angle) {
  for (Index t = 0; t < tokens_; ++t) {
    const bool large = largest_rates_.data[t] * std::abs(dt[t]) > kLargeStep<Real>;
    if (large) form_large_steps(t, dt[t]);
    const double* rates = large ? large_steps_.data : rates_[t];
    const double time = large ? 1 : dt[t];
    Real* cos = cos_[t];
    Real* sin = sin_[t];
    for_padded<Real>(scan_.S, [=](Index k) {
      angle[k] = wrap(angle[k] + rates[k] * time);
      cos_and_sin(angle[k], cos[k], sin[k]);
    });
  }
}

// Pair k is the channels k * Step and k * Step + gap.
template <class Real>
template <Index Step>
void Phase<Real>::turn_pairs(Matrix<Real> from, const Real* bias, Matrix<Real> to) const {
  const Index S = scan_.S, N = scan_.N;
  const Index gap = Step == 1 ? N / 2 : 1;
  // So many leading channels are all in pairs. The others get their bias before the pairs are
  // turned.
  const Index paired = (2 * S == N ? N : S * Step) / kLanes<Real> * kLanes<Real>;
  for (Index t = 0; t < from.rows; ++t) {
    const Real* source = from[t];
    const Real* cos = cos_[t];
    const Real* sin = sin_[t];
    Real* target = to[t];
    for_padded<Real>(N - paired,
                     [=](Index n) { target[paired + n] = source[paired + n] + bias[paired + n]; });
    for_lanes(S, [=](Index k) {
      const Index i = k * Step, j = i + gap;
      const Real a = source[i] + bias[i], b = source[j] + bias[j];
      target[i] = a * cos[k] - b * sin[k];
      target[j] = a * sin[k] + b * cos[k];
    });
  }
}

// The same for adjacent pairs, if S is whole vectors. It moves far fewer lanes about.
template <class Real>
void Phase<Real>::turn_vectors(Matrix<Real> from, const Real* bias, Matrix<Real> to) const {
  constexpr auto kEach = std::make_index_sequence<kLanes<Real>>();
  const Index angles = scan_.S / kLanes<Real>, vectors = divide_up(scan_.N, kLanes<Real>);
  const Matrix<Real> cosines = cos_, sines = sin_;
  for (Index t = 0; t < from.rows; ++t) {
    const auto biased = [source = from[t], bias](Index j) {
      return load(source, j) + load(bias, j);
    };
    Real* target = to[t];
    for (Index j = 0; j < angles; ++j) {
      const Pack<Real> cos = load(cosines[t], j), sin = load(sines[t], j);
      store(turned<0, Real>(biased(2 * j), cos, sin, kEach), target, 2 * j);
      store(turned<1, Real>(biased(2 * j + 1), cos, sin, kEach), target, 2 * j + 1);
    }
    for (Index j = 2 * angles; j < vectors; ++j) store(biased(j), target, j);
  }
}

template <class Real>
void Phase<Real>::turn(Matrix<Real> from, const Real* bias, Matrix<Real> to) const {
  if (scan_.split_pairs) return turn_pairs<1>(from, bias, to);
  scan_.S % kLanes<Real> == 0 ? turn_vectors(from, bias, to) : turn_pairs<2>(from, bias, to);
}

template class Phase<float>;
template class Phase<double>;

}  // namespace mambacheck::impl::cpu
