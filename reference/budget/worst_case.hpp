// A bound on the error of the recurrence, from counting the roundings on each path from a write to
// a read, with all of them going the same way. It holds for any input. docs/verdict.md has the
// formulas.
#pragma once

#include <algorithm>
#include <span>

#include "core/contract.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

// What a profile adds to its contract.
struct Roundings {
  double operands;  // the number of operand roundings on a path
  double mix;       // the absolute error of lam
  double angle;     // the relative error of phi
  // [T], the absolute errors of dt and adt, where the kernel works them out itself.
  std::span<const double> step = {}, decay = {};
  double angle_rate = 0;  // the absolute error of phi / dt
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

// Rotated C, rotated B, B times its weight, then the score or both x times decay and the state; and
// in a 16-bit kernel, two bias additions.
inline constexpr double kOperandRoundings = 7;

// Bounds on y and h. Here `step` is [T,P], and `decay` is not used.
Solution<double> worst_case(const DiagonalRecurrence<double>& r, const Contract& contract,
                            const Roundings& roundings);

// At least expm1(x), for the relative error that an error x in an exponent makes.
inline double compounded(double x) {
  x = std::min(x, 1.0);
  return x + x * x;
}

// The error in reading an entry of the state, of that size without cancellation and with that
// error.
inline double read_error(double size, double error, double along_path, double ends) {
  return along_path * size + (1 + along_path) * (error + ends * (size + error));
}

// Of a pair, without overflow.
double modulus(double a, double b);

}  // namespace mambacheck::reference
