#pragma once

#include <initializer_list>

#include "common/problem.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// Applies linear maps to each row of inputs, on several threads. Their results lie side by side in
// the row of out.
template <class Real>
void apply_linears(std::initializer_list<const Linear*> linears, Matrix<Real> inputs,
                   Matrix<Real> out);

}  // namespace mambacheck::impl::cpu
