#pragma once

#include "reference/evaluate.hpp"
#include "reference/gradients/adjoint.hpp"

namespace mambacheck::reference {

// The reference gradients in one type of number, for a case with Sizes::gradients. Built in rungs/.
template <class Real>
struct Backward {
  static Fields<Real> evaluate(const Case& problem, Fields<Real> inputs,
                               Arithmetic<Real>& arithmetic, const AdjointForms<Real>& forms);
  // The form is that of the forward results which some gradients need.
  static Fields<Real> evaluate(const Case& problem, FormName form);

  static Adjoint<Real> solve(const Recurrence<Real>& recurrence, const Upstream<Real>& upstream);
  static EntriesAdjoint<Real> solve(const Entries<Real>& entries);
};

// To how many decimal digits the gradients agree with central differences of the forward reference,
// both at 256 bits: the least, over the inputs, of -log10(the largest difference over the largest
// magnitude). It runs the forward pass twice for each element, so the case must be tiny.
double digits_agreeing_with_differences(Case problem);

}  // namespace mambacheck::reference
