// The two stages of the model that carry a state. Each puts its final one among the results.
#pragma once

#include "properties/diagnosis/variants/mixer.hpp"
#include "reference/profiles/mixer.hpp"

namespace mambacheck::diagnosis::mixer {

using Operands = reference::MixerOperands<double>;
using Fields = reference::Fields<double>;

// Of values [b*T, channels], before the activation.
Vector convolution(Vector values, const Subject& subject, const Choice& choice, Engine engine,
                   Fields& results);

// y [b*T, H*P], from operands whose `step` is dt, and whose B and C have so many groups.
Vector scan(Operands in, Index groups, const Subject& subject, const Choice& choice, Engine engine,
            Fields& results);

}  // namespace mambacheck::diagnosis::mixer
