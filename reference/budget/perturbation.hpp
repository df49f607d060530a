// The likely error of a correct kernel, from runs of the reference with noise at each rounding
// point.
#pragma once

#include "reference/budget/noise.hpp"
#include "reference/reference.hpp"

namespace mambacheck::reference {

struct Spread {
  std::vector<double> sigma;  // of each element, before it is stored; infinite if a run overflowed
  double gain = 0;            // of the factor by which the whole tensor is off
};

// With `repetitive`, the larger of two spreads: from independent errors, and from errors by value.
std::map<std::string, Spread, std::less<>> perturbation_spreads(const Case& problem,
                                                                const Contract& contract,
                                                                const Truth& truth,
                                                                bool repetitive);

// The same for any program that is written against Arithmetic. It is called from several threads,
// and must give each result that `truth` has.
using Program = std::function<Fields<double>(Noise&)>;
std::map<std::string, Spread, std::less<>> perturbation_spreads(const Program& program,
                                                                const Layout& layout,
                                                                const Contract& contract,
                                                                const Truth& truth,
                                                                bool repetitive);

// The least memory that takes.
double perturbation_bytes(const Case& problem);

// The standard deviation that an element has in the estimate of a gain: sigma, and its rounding to
// the output. Elements are weighted by truth / deviation^2.
double gain_deviation(double truth, double sigma, const Contract& contract);

}  // namespace mambacheck::reference
