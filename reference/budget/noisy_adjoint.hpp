// The exact derivatives of operands with noise, plus the errors of algorithms that cancel.
// docs/gradients.md lists them.
#pragma once

#include "reference/budget/noise.hpp"
#include "reference/fields.hpp"
#include "reference/gradients/adjoint.hpp"

namespace mambacheck::reference {

// One run of a case's backward pass.
Fields<double> noisy_backward(const Case& problem, const Fields<double>& inputs, Noise& noise);

EntriesAdjoint<double> noisy_diagonal_adjoint(Entries<double> entries, Noise& noise);

// For gradients [T, width] that may have been found as sums back from the end, of terms of these
// sizes. Each token gets the errors of about `window` terms from its own on. Returns the first's.
std::vector<double> add_later_errors(std::span<double> gradients, std::span<const double> terms,
                                     Index width, double unit, Index window, Noise& noise);

// Such a sum also rounds itself, and may be a chunk's total less what comes before the token.
void add_sum_errors(std::span<double> gradients, std::span<const double> terms, Index width,
                    Noise& noise);

// Underflow of that size. What is too small is lost, and so the errors also lean one way.
void lose(std::span<double> values, double size, Noise& noise);

}  // namespace mambacheck::reference
