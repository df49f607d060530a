// A bound on the error of the recurrence, from counting the roundings on each path from a write to
// a read, with all of them going the same way. It holds for any input. docs/verdict.md has the
// formulas.
#pragma once

#include "core/contract.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

// What a profile adds to its contract.
struct Roundings {
  double operands;  // the number of operand roundings on a path
  double mix;       // the absolute error of lam
  double angle;     // the relative error of phi
};

struct RecurrenceBounds {
  std::vector<double> y;         // [T,R,P]
  std::vector<double> h, write;  // [N,P], the same for both channels of a pair
  std::vector<double> h_size;    // [N,P], the largest that the computed state can be
  std::vector<double> drift;     // [S], of the summed angle
};

// Only the magnitudes of x, B, C, phi and the states matter.
RecurrenceBounds worst_case(const Recurrence<double>& r, const Contract& contract,
                            const Roundings& roundings);

// Of a pair, without overflow.
double modulus(double a, double b);

}  // namespace mambacheck::reference
