// The backward passes of the emulated kernels. They share no derivative of a recurrence with the
// reference.
#pragma once

#include "fuzz/emulation.hpp"
#include "reference/gradients/adjoint.hpp"

namespace mambacheck {

// Without chunks it keeps every state, as autodiff does. A kernel that does not wrap its angles
// also takes the decays' gradient as one sum over the sequence, if its operands are wide.
reference::Adjoint<double> emulated_adjoint(const reference::Recurrence<double>& recurrence,
                                            const reference::Upstream<double>& upstream,
                                            const Algorithm& algorithm, const Contract& contract);

reference::EntriesAdjoint<double> emulated_adjoint(const reference::Entries<double>& entries,
                                                   const Algorithm& algorithm,
                                                   const Contract& contract);

}  // namespace mambacheck
