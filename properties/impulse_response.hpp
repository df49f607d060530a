#pragma once

#include "reference/budget/expectation.hpp"

namespace mambacheck {

// What a scan must output when each channel of x is zero but for one token s, and there is no input
// state. It is the closed form, and uses neither reference form: nothing before s, gamma_s at s,
// gamma_s alpha_{s+1} + beta_{s+1} at s + 1, then only decay; and B turned by the angles since s.
// The expectation has "out" alone, and the worst-case bound.
reference::Expectation expect_impulse_response(const Case& problem, const Contract& contract);

}  // namespace mambacheck
