#pragma once

#include "core/progress.hpp"
#include "reference/arithmetic.hpp"
#include "reference/fields.hpp"

namespace mambacheck::reference {

enum class FormName : std::uint8_t { complex, parallel };

// One rung of the ladder: the references in one type of number. Built in rungs/.
template <class Real>
struct Rung {
  // The case's results, by its profile, in that arithmetic.
  static Fields<Real> evaluate(const Case& problem, const Fields<Real>& inputs,
                               Arithmetic<Real>& arithmetic);
  static Fields<Real> evaluate(const Case& problem, const Form<Real>& form);
  static Fields<Real> evaluate(const Case& problem, FormName form);

  static Solution<Real> solve(const Recurrence<Real>& recurrence, FormName form,
                              Progress& progress);
  // Here the complex form is the plain recurrence: nothing turns.
  static Solution<Real> solve(const DiagonalRecurrence<Real>& recurrence, FormName form,
                              Progress& progress);
};

}  // namespace mambacheck::reference
