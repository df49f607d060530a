#pragma once

#include "properties/diagnosis/variants/mamba3/operands.hpp"

namespace mambacheck::diagnosis::mamba3 {

// The taps, the rotation and the states. Returns y [b*T,H,R,P], and unless the engine sketches,
// puts the final states among the results.
Vector scan(const Operands& operands, const Subject& subject, const Choice& choice, Engine engine,
            reference::Fields<double>& results);

}  // namespace mambacheck::diagnosis::mamba3
