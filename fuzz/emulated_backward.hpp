// An emulated kernel that has a backward pass too.
#pragma once

#include "fuzz/emulated_backend.hpp"
#include "reference/gradients/adjoint.hpp"

namespace mambacheck {

// A fault in the backward pass alone. A call passes through `inputs` and `results`, and each head
// through `matrix`, or in Mamba-1 each channel through `diagonal`.
struct BackwardFault {
  using Correct = reference::AdjointForms<double>;

  bool (*when)(const Case& problem) = nullptr;  // always, unless this is given
  void (*inputs)(Case& problem) = nullptr;
  reference::Adjoint<double> (*matrix)(reference::Recurrence<double> recurrence,
                                       reference::Upstream<double> upstream,
                                       const Correct& correct) = nullptr;
  reference::EntriesAdjoint<double> (*diagonal)(reference::Entries<double> entries,
                                                const Correct& correct) = nullptr;
  void (*results)(const Request& request, Tensors& results) = nullptr;
};

class EmulatedBackward final : public Backend {
 public:
  explicit EmulatedBackward(const Algorithm& algorithm, BackwardFault fault = {})
      : forward_(algorithm), algorithm_(algorithm), fault_(fault) {}

  [[nodiscard]] std::string describe() const override { return forward_.describe(); }
  Contract supports(const Request& request) override {
    return declared_contract(algorithm_, request.problem.precision);
  }
  Tensors run(const Request& request) override;

 private:
  EmulatedBackend forward_;
  Algorithm algorithm_;
  BackwardFault fault_;
};

}  // namespace mambacheck
