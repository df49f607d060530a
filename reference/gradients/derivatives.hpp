// The pieces from which the profiles' backward passes are built, with their rounding points.
#pragma once

#include "reference/gradients/chunked_adjoint.hpp"

namespace mambacheck::reference {

template <class Real>
class Derivatives {
 public:
  using Vector = std::vector<Real>;

  explicit Derivatives(Arithmetic<Real>& arithmetic) : a_(arithmetic) {}

  // The factors are repeated along the values.
  [[nodiscard]] Vector times(Vector values, Vector factors) const {
    Layers<Real>(a_).multiply(values, std::move(factors));
    return values;
  }

  // Either may be much larger than their sum.
  [[nodiscard]] Vector plus(Vector values, Vector terms) const {
    a_.store(values);
    a_.store(terms);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += terms[i];
    return values;
  }

  // From [rows, width] to [rows, copies, width].
  [[nodiscard]] static Vector repeated(const Vector& values, Index copies, Index width) {
    Vector result;
    result.reserve(values.size() * copies);
    for (auto row = values.begin(); row != values.end(); row += width) {
      for (Index i = 0; i < copies; ++i) result.insert(result.end(), row, row + width);
    }
    return result;
  }

  // From [rows, terms, width] to [rows, width].
  [[nodiscard]] Vector summed(Vector values, Index terms, Index width) const {
    if (terms == 1) return values;
    a_.store(values, terms);
    Vector sums(values.size() / terms);
    for (Index row = 0; row < std::ssize(values) / width; ++row) {
      const Index to = row / terms * width;
      for (Index i = 0; i < width; ++i) sums[to + i] += values[row * width + i];
    }
    a_.store(sums, terms);
    return sums;
  }

  // The gradient of a parameter of that size, which was repeated along the values.
  [[nodiscard]] Vector total(Vector values, Index size) const {
    const Index terms = std::ssize(values) / size;
    return summed(std::move(values), terms, size);
  }

  struct Logistic {
    Vector up, down;  // the sigmoid, and 1 less it
  };

  [[nodiscard]] Logistic logistic(const Vector& logits) const {
    Recurrence<Real> mix{std::ssize(logits), 0, 0, 0, 0};
    Layers<Real>(a_).set_mix(mix, logits, [](Vector&) {});
    return {std::move(mix.lam), std::move(mix.one_minus_lam)};
  }

  struct Slope {
    Vector value, slope;
  };

  // As 2 sigmoid(2x) - 1, so that both have the absolute error of a fast tanh.
  [[nodiscard]] Slope tanh_of(const Vector& arguments) const {
    auto [value, slope] =
        logistic(mapped(arguments, [](const Real& x) -> Real { return x * 2.0; }));
    for (std::size_t i = 0; i < value.size(); ++i) {
      const Real up = value[i];
      value[i] -= slope[i];
      slope[i] *= up * 4.0;
    }
    return {std::move(value), std::move(slope)};
  }

  [[nodiscard]] Slope silu_of(const Vector& arguments) const {
    auto [up, bend] = logistic(arguments);
    Vector value = arguments;
    for (std::size_t i = 0; i < value.size(); ++i) bend[i] *= value[i] *= up[i];
    a_.store(value, kFunctionTerms);
    return {std::move(value), plus(std::move(up), std::move(bend))};
  }

  // Where a softplus is taken to be linear, so is its slope taken to be 1.
  [[nodiscard]] Vector softplus_slope(const Vector& logits) const {
    const Vector exact = mapped(logits, [](const Real& logit) -> Real { return softplus(logit); });
    Vector slope = logistic(logits).up, steps = exact;
    a_.after_softplus(steps);
    for (std::size_t i = 0; i < slope.size(); ++i) slope[i] += exact[i] - steps[i];
    return slope;
  }

  struct Taps {
    Vector dt, lam;
  };

  [[nodiscard]] Taps through_taps(const Recurrence<Real>& r, const Adjoint<Real>& d) const {
    return {plus(times(d.own_tap, r.lam), times(d.previous_tap, r.one_minus_lam)),
            times(plus(d.own_tap, negated(d.previous_tap)), r.dt)};
  }

  // Adds to dt's gradient what it gets through phi = dt * rates, and returns that of the rates.
  [[nodiscard]] Vector through_angles(const Recurrence<Real>& r, const Vector& phi,
                                      const Vector& rates, Vector& dt) const {
    if (r.S == 0) return {};
    dt = plus(std::move(dt), summed(times(phi, rates), r.S, 1));
    return times(phi, repeated(r.dt, r.S, 1));
  }

  struct Outer {
    Vector keys, values;
  };

  // The gradients of outer_sum(keys [R,N], values [R,P]).
  [[nodiscard]] Outer through_outer_sum(Vector gradient, const Vector& keys, const Vector& values,
                                        const Recurrence<Real>& r) const {
    a_.store_pairs(gradient, r.S, r.P, r.N + r.P);
    Outer d{Vector(keys.size()), Vector(values.size())};
    multiply_add(values.data(), transposed(gradient.data(), r.N, r.P).data(), d.keys.data(), r.R,
                 r.P, r.N);
    multiply_add(keys.data(), gradient.data(), d.values.data(), r.R, r.N, r.P);
    return d;
  }

  // Adds terms to the last token's run of values.
  void add_to_last(Vector& values, const Vector& terms) const {
    const auto last = values.end() - std::ssize(terms);
    std::ranges::copy(plus(Vector(last, values.end()), terms), last);
  }

  [[nodiscard]] static Vector negated(Vector values) {
    return mapped(std::move(values), [](const Real& value) -> Real { return -value; });
  }

 private:
  Arithmetic<Real>& a_;
};

}  // namespace mambacheck::reference
