// The body of Backward, for the translation units that build it.
#pragma once

#include "reference/gradients/backward.hpp"
#include "reference/gradients/dense_backward.hpp"
#include "reference/gradients/diagonal_adjoint.hpp"
#include "reference/gradients/mamba3_backward.hpp"
#include "reference/gradients/mixer_backward.hpp"

namespace mambacheck::reference {

template <class Real>
Fields<Real> Backward<Real>::evaluate(const Case& problem, Fields<Real> inputs,
                                      Arithmetic<Real>& arithmetic,
                                      const AdjointForms<Real>& forms) {
  static const std::map<std::string_view, decltype(&dense_backward<Real>)> passes = {
      {"mamba3-dense", dense_backward<Real>},  {"mamba3", mamba3_backward<Real>},
      {"mamba3-2.3.2", mamba3_backward<Real>}, {"mamba2", mamba2_backward<Real>},
      {"mamba1", mamba1_backward<Real>},
  };
  // A parameter is rounded alike for every sequence.
  for (const TensorSpec& spec : problem.layout()) {
    const bool parameter = spec.role == Role::input && !spec.axis("b") && !spec.axis("n");
    if (parameter && spec.quantity != Quantity::offsets)
      arithmetic.store_repeated(inputs.at(spec.name));
  }
  return passes.at(problem.profile->name)(problem, inputs, arithmetic, forms);
}

template <class Real>
Fields<Real> Backward<Real>::evaluate(const Case& problem, FormName form) {
  // Each token is passed on the way back, and perhaps on the way there.
  Progress progress("gradients", 2 * problem.sizes.b * problem.sizes.T * problem.sizes.H);
  Exact<Real> arithmetic(
      [&](const Recurrence<Real>& r) { return Rung<Real>::solve(r, form, progress); });
  const auto counted = [&](const auto& recurrence, const auto&... upstream) {
    progress.advance(recurrence.T);
    return solve(recurrence, upstream...);
  };
  return evaluate(problem, to_fields<Real>(problem.inputs), arithmetic, {counted, counted});
}

template <class Real>
Adjoint<Real> Backward<Real>::solve(const Recurrence<Real>& recurrence,
                                    const Upstream<Real>& upstream) {
  return ChunkedAdjoint<Real>(recurrence, upstream).solve();
}

template <class Real>
EntriesAdjoint<Real> Backward<Real>::solve(const Entries<Real>& entries) {
  return diagonal_adjoint(entries);
}

}  // namespace mambacheck::reference
