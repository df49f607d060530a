// The pieces from which the profiles are built, with their rounding points.
#pragma once

#include <algorithm>

#include "reference/arithmetic.hpp"
#include "reference/numbers/activations.hpp"
#include "reference/numbers/matrix.hpp"

namespace mambacheck::reference {

template <class Real, class Function>
std::vector<Real> mapped(std::vector<Real> values, const Function& function) {
  vectorised<Real>([data = values.data(), size = values.size(), function] {
    for (std::size_t i = 0; i < size; ++i) data[i] = function(data[i]);
  });
  return values;
}

// Calls change(value, parameter), with the parameters repeated along the values.
template <class Real, class Change>
void broadcast(std::vector<Real>& values, const std::vector<Real>& parameters, Change change) {
  vectorised<Real>([all = std::span(values), repeated = std::span(parameters), change] {
    for (std::size_t row = 0; row < all.size(); row += repeated.size()) {
      for (std::size_t i = 0; i < repeated.size(); ++i) change(all[row + i], repeated[i]);
    }
  });
}

template <class Real>
void add_each(std::vector<Real>& values, const std::vector<Real>& terms) {
  broadcast(values, terms, [](Real& value, const Real& term) { value += term; });
}

template <class Real>
void multiply_each(std::vector<Real>& values, const std::vector<Real>& factors) {
  broadcast(values, factors, [](Real& value, const Real& factor) { value *= factor; });
}

template <class Real>
class Layers {
 public:
  using Vector = std::vector<Real>;

  explicit Layers(Arithmetic<Real>& arithmetic) : a_(arithmetic) {}

  void add(Vector& values, Vector bias, Index terms = 0) const {
    a_.store(bias, terms);
    add_each(values, bias);
    a_.store(values);
  }

  void multiply(Vector& values, Vector factors) const {
    a_.store(factors);
    multiply_each(values, factors);
    a_.store(values);
  }

  // input [tokens, depth] times the transpose of weight [columns, depth].
  [[nodiscard]] Vector linear(Vector input, const Vector& weight, Index depth) const {
    constexpr Index kTokensATask = 32;
    const Index tokens = std::ssize(input) / depth, columns = std::ssize(weight) / depth;
    Vector right = transposed(weight.data(), columns, depth), result(tokens * columns);
    a_.store(input);
    a_.store(right, depth);
    compute_each<Real>((tokens + kTokensATask - 1) / kTokensATask, [&](Index task) {
      const Index first = task * kTokensATask;
      multiply_add(&input[first * depth], right.data(), result.data() + first * columns,
                   std::min(kTokensATask, tokens - first), depth, columns);
    });
    a_.store(result, depth);
    return result;
  }

  // The RMS norm of each run of values as long as the weight, or of each group within that.
  void normalise(Vector& values, const Vector& weight, double eps, Index groups = 1) const {
    const Index width = std::ssize(weight) / groups, rows = std::ssize(values) / width;
    Vector shrink(rows), factor(rows);
    for (Index row = 0; row < rows; ++row) {
      const std::span<Real> run(&values[row * width], width);
      // The squares of large doubles would overflow.
      const bool large = std::ranges::any_of(
          run, [](const Real& value) { return std::abs(static_cast<double>(value)) > 0x1p400; });
      shrink[row] = large ? 0x1p-600 : 1.0;
      for (Real& value : run) {
        value *= shrink[row];
        factor[row] += value * value;
      }
      factor[row] = factor[row] / static_cast<double>(width) + shrink[row] * eps * shrink[row];
    }
    a_.store(factor, width);
    for (Real& value : factor) value = Real(1) / Math<Real>::sqrt(value);
    a_.store(factor, kFunctionTerms);
    for (Index i = 0; i < std::ssize(values); ++i) values[i] *= factor[i / width];
    a_.store(values);
    multiply(values, weight);
  }

  // values *= silu(arguments)
  void gate(Vector& values, const Vector& arguments) const {
    Vector gates = mapped(arguments, [](const Real& z) { return silu(z); });
    a_.store(gates, kFunctionTerms);
    a_.after_silu(gates, arguments);
    multiply_each(values, gates);
  }

  [[nodiscard]] Vector softplus_of(Vector values) const {
    values = mapped(std::move(values), [](const Real& value) { return softplus(value); });
    a_.store(values, kFunctionTerms);
    a_.after_softplus(values);
    return values;
  }

  // Sets lam and 1 - lam. A kernel subtracts, so what round() does to lam reaches both.
  template <class Round>
  void set_mix(Recurrence<Real>& r, const Vector& logits, Round round) const {
    const Vector exact = mapped(logits, [](const Real& logit) { return sigmoid(logit); });
    r.one_minus_lam = mapped(logits, [](const Real& logit) { return sigmoid<Real>(-logit); });
    r.lam = exact;
    a_.after_sigmoid(r.lam);
    round(r.lam);
    for (Index t = 0; t < r.T; ++t) r.one_minus_lam[t] -= r.lam[t] - exact[t];
  }

 private:
  Arithmetic<Real>& a_;
};

// Turns the first pairs of rows [N, width] by one angle each.
template <class Real>
void turn_pairs(Real* rows, const std::vector<Real>& angles, Index width) {
  for (Index k = 0; k < std::ssize(angles); ++k) {
    Real sine, cosine;
    Math<Real>::sincos(angles[k], sine, cosine);
    for (Real *a = rows + 2 * k * width, *b = a + width, *end = b; a < end; ++a, ++b) {
      const Real turned = *a * cosine - *b * sine;
      *b = *a * sine + *b * cosine;
      *a = turned;
    }
  }
}

// The sum over ranks of keys [R,N] (outer) values [R,P].
template <class Real>
std::vector<Real> outer_sum(const Real* keys, const Real* values, Index R, Index N, Index P) {
  std::vector<Real> sum(N * P);
  multiply_add(transposed(keys, R, N).data(), values, sum.data(), N, R, P);
  return sum;
}

}  // namespace mambacheck::reference
