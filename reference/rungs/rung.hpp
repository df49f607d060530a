// The body of Rung. Each type of number has one translation unit that includes it.
#pragma once

#include <stdexcept>

#include "reference/complex_form.hpp"
#include "reference/diagonal_parallel_form.hpp"
#include "reference/diagonal_recurrent_form.hpp"
#include "reference/evaluate.hpp"
#include "reference/parallel_form.hpp"
#include "reference/profiles/dense_layer.hpp"
#include "reference/profiles/mamba1.hpp"
#include "reference/profiles/mamba2.hpp"
#include "reference/profiles/mamba3_layer.hpp"

namespace mambacheck::reference {

template <class Real>
Fields<Real> Rung<Real>::evaluate(const Case& problem, const Fields<Real>& inputs,
                                  Arithmetic<Real>& arithmetic) {
  using Model = Fields<Real> (*)(const Case&, const Fields<Real>&, Arithmetic<Real>&);
  static const std::map<std::string_view, std::array<Model, 2>> scan_and_layer = {
      {"mamba3-dense", {dense_scan<Real>, dense_layer<Real>}},
      {"mamba3", {mamba3_scan<Real>, mamba3_layer<Real, DecayMap::heavy_tail>}},
      {"mamba3-2.3.2", {mamba3_scan<Real>, mamba3_layer<Real, DecayMap::softplus>}},
      {"mamba2", {mamba2_scan<Real>, mamba2_layer<Real>}},
      {"mamba1", {mamba1_scan<Real>, mamba1_layer<Real>}},
  };
  return scan_and_layer.at(problem.profile->name).at(problem.op)(problem, inputs, arithmetic);
}

template <class Real>
Fields<Real> Rung<Real>::evaluate(const Case& problem, const Form<Real>& form) {
  Exact<Real> arithmetic(form);
  return evaluate(problem, to_fields<Real>(problem.inputs), arithmetic);
}

template <class Real>
Fields<Real> Rung<Real>::evaluate(const Case& problem, FormName form) {
  Progress progress("reference", problem.sizes.b * problem.sizes.T * problem.sizes.H);
  const auto in_form = [&](const auto& recurrence) { return solve(recurrence, form, progress); };
  Exact<Real> arithmetic(in_form, in_form);
  return evaluate(problem, to_fields<Real>(problem.inputs), arithmetic);
}

template <class Real>
Solution<Real> Rung<Real>::solve(const Recurrence<Real>& recurrence, FormName form,
                                 Progress& progress) {
  return form == FormName::complex ? ComplexForm<Real>(recurrence).solve(progress)
                                   : ParallelForm<Real>(recurrence).solve(progress);
}

template <class Real>
Solution<Real> Rung<Real>::solve(const DiagonalRecurrence<Real>& recurrence, FormName form,
                                 Progress& progress) {
  return form == FormName::complex ? diagonal_recurrent_form(recurrence, progress)
                                   : diagonal_parallel_form(recurrence, progress);
}

}  // namespace mambacheck::reference
