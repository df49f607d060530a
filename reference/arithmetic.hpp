// A profile is written once, against this interface. It marks each point at which a real kernel may
// round. The references leave the marks empty, and the error budgets add noise at them.
#pragma once

#include <span>
#include <string_view>

#include "core/parallel.hpp"
#include "reference/numbers/math.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

// Sees intermediates, and changes nothing.
template <class Real>
class Observer {
 public:
  virtual ~Observer() = default;
  // A tensor [b*T, its width].
  virtual void see(std::string_view name, const std::vector<Real>& values) = 0;
  // One head of the sequence that starts at that token of the b*T. From any thread.
  virtual void see(Index first_token, Index head, const Recurrence<Real>& recurrence,
                   const Solution<Real>& solution) = 0;
};

template <class Real>
class Arithmetic {
 public:
  using Values = std::span<Real>;

  virtual ~Arithmetic() = default;
  virtual Solution<Real> solve(const Recurrence<Real>& recurrence) = 0;
  virtual Solution<Real> solve_diagonal(const DiagonalRecurrence<Real>& recurrence) = 0;

  // An input that is narrowed to the precision's own type, if it does not fit already.
  virtual void cast(Values /*values*/) {}
  // A stored intermediate, which enters or leaves a sum of so many terms.
  virtual void store(Values /*values*/, Index /*terms*/ = 0) {}
  // A stored value whose actual rounding error repeats in many elements, as a parameter's does.
  virtual void store_repeated(Values values) { store(values); }
  // As store(), for rows [N, width] whose first pairs are turned: any frame may have been used.
  virtual void store_pairs(Values /*values*/, Index /*pairs*/, Index /*width*/, Index /*terms*/) {}
  // A value that stays in an accumulator.
  virtual void accumulate(Values /*values*/, Index /*terms*/) {}
  // Results of silu, softplus, sigmoid and tanh, whose usual forms have an absolute error.
  virtual void after_silu(Values /*gates*/, std::span<const Real> /*arguments*/) {}
  virtual void after_softplus(Values /*steps*/) {}
  virtual void after_sigmoid(Values /*lam*/) {}
  virtual void after_tanh(Values /*times_pi*/) {}

  template <class... Seen>
  void show(const Seen&... seen) const {
    if (observer != nullptr) observer->see(seen...);
  }
  Observer<Real>* observer = nullptr;
};

// An elementary function costs as much as a sum of this many terms.
inline constexpr Index kFunctionTerms = 16;

template <class Real>
class Exact final : public Arithmetic<Real> {
 public:
  explicit Exact(Form<Real> form, DiagonalForm<Real> diagonal_form = {})
      : form_(std::move(form)), diagonal_form_(std::move(diagonal_form)) {}
  Solution<Real> solve(const Recurrence<Real>& recurrence) override { return form_(recurrence); }
  Solution<Real> solve_diagonal(const DiagonalRecurrence<Real>& recurrence) override {
    return diagonal_form_(recurrence);
  }

 private:
  Form<Real> form_;
  DiagonalForm<Real> diagonal_form_;
};

// parallel_for, for a body that makes numbers of this type.
template <class Real, class Body>
void compute_each(Index count, Body body) {
  parallel_for(count, [&](Index i) {
    Math<Real>::prepare_thread();
    body(i);
  });
}

}  // namespace mambacheck::reference
