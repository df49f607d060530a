#include "cpu/backward/keys.hpp"

#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
ReverseKeys<Real>::ReverseKeys(const Scan& scan, Index most_tokens)
    : torques_(most_tokens, scan.S), dinputs_(most_tokens, scan.S) {}

// Pair k is the channels k * Step and k * Step + gap.
template <class Real>
template <Index Step>
void ReverseKeys<Real>::turn_rows(const Pass<Real>& pass, Matrix<Real> keys,
                                  Matrix<Real> gradients) {
  const Index R = pass.scan.R, gap = Step == 1 ? pass.scan.N / 2 : 1;
  const Phase<Real>& phase = pass.chunk.phase();
  for (Index row = 0; row < pass.chunk.tokens() * R; ++row) {
    const Real *cos = phase.cos()[row / R], *sin = phase.sin()[row / R], *key = keys[row];
    Real *torque = torques_[row / R], *gradient = gradients[row];
    for_lanes(pass.scan.S, [=](Index k) {
      const Index i = k * Step, j = i + gap;
      const Real a = gradient[i], b = gradient[j];
      torque[k] += key[i] * b - key[j] * a;
      gradient[i] = a * cos[k] + b * sin[k];
      gradient[j] = b * cos[k] - a * sin[k];
    });
  }
}

template <class Real>
void ReverseKeys<Real>::turn_back(Pass<Real>& pass) {
  const Chunk<Real>& chunk = pass.chunk;
  const Index S = pass.scan.S, tokens = chunk.tokens();
  const auto turn = pass.scan.split_pairs ? &ReverseKeys::turn_rows<1> : &ReverseKeys::turn_rows<2>;
  set_zero(torques_.row_range(0, tokens));
  (this->*turn)(pass, chunk.B, pass.dB);
  (this->*turn)(pass, chunk.C, pass.dC);

  // A token's angle turns its own frame and every later one.
  double* sum = pass.dangle.data;
  for (Index t = tokens - 1; t >= 0; --t) {
    const Real* torque = torques_[t];
    const double *inputs = chunk.phase().inputs()[t], dt = chunk.dt()[t];
    Real* dinput = dinputs_[t];
    for_padded<Real>(S, [=](Index k) { sum[k] += torque[k]; });
    pass.dturn.data[t] = dot<double>(sum, chunk.phase().rates()[t], S);
    if (pass.scan.dense) {
      for_padded<Real>(S, [=](Index k) { dinput[k] = static_cast<Real>(-dt * sum[k]); });
      continue;
    }
    // The slope of tanh(x) is 4 sigmoid(2x) sigmoid(-2x), where 1 - tanh(x)^2 would cancel.
    for_padded<Real>(S, [=](Index k) {
      const auto [up, down] = sigmoids(2 * static_cast<Real>(inputs[k]));
      dinput[k] = static_cast<Real>(4 * std::numbers::pi * dt * sum[k]) * up * down;
    });
  }
  const TokenRange& range = chunk.range();
  write(dinputs_.row_range(0, tokens),
        slice(pass.gradient.angle, {range.batch, range.begin, pass.head.index}, 1, 3));
}

template <class Real>
void ReverseKeys<Real>::sum_biases(Pass<Real>& pass) {
  const Chunk<Real>& chunk = pass.chunk;
  for (Index t = 0; t < chunk.tokens(); ++t) {
    add_rows(pass.sums.B_bias, chunk.rows_of(pass.dB, t), pass.sums.B_bias);
    add_rows(pass.sums.C_bias, chunk.rows_of(pass.dC, t), pass.sums.C_bias);
  }
}

template class ReverseKeys<float>;
template class ReverseKeys<double>;

}  // namespace mambacheck::impl::cpu
