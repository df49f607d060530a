#pragma once

#include "backends/backend.hpp"
#include "fuzz/emulation.hpp"
#include "reference/fields.hpp"

namespace mambacheck {

class EmulatedBackend;

// One head of a correct kernel.
struct CorrectScan {
  const Algorithm& algorithm;
  Contract contract;

  reference::Solution<double> operator()(const reference::Recurrence<double>& recurrence) const;
  reference::Solution<double> operator()(
      const reference::DiagonalRecurrence<double>& recurrence) const;
};

// A seeded fault: changes to what goes into a correct kernel, or comes out of it. From the outside
// in, a call passes through `call`, `inputs` and `results`, then `operands` and `solution`, then
// `solve`.
struct Fault {
  Tensors (*call)(const Request& request, const EmulatedBackend& kernel) = nullptr;
  void (*inputs)(Case& problem) = nullptr;
  void (*operands)(reference::Recurrence<double>& recurrence) = nullptr;
  reference::Solution<double> (*solve)(const reference::Recurrence<double>& recurrence,
                                       const CorrectScan& correct) = nullptr;
  void (*solution)(const reference::Recurrence<double>& recurrence,
                   reference::Solution<double>& solution) = nullptr;
  void (*results)(const Request& request, Tensors& results) = nullptr;

  // In place of the profile's own arithmetic.
  reference::Fields<double> (*model)(const Case& problem, const reference::Fields<double>& inputs,
                                     reference::Arithmetic<double>& arithmetic) = nullptr;
  // Changes each result of a softplus. `wide` is the type of the accumulators.
  double (*step)(double dt, DType wide) = nullptr;
  // What `solve` is to the other profiles, for Mamba-1.
  reference::Solution<double> (*solve_diagonal)(
      const reference::DiagonalRecurrence<double>& recurrence,
      const CorrectScan& correct) = nullptr;
};

// Every path runs the same algorithm. Without a fault, it is a correct kernel.
class EmulatedBackend final : public Backend {
 public:
  explicit EmulatedBackend(const Algorithm& algorithm, Fault fault = {})
      : algorithm_(algorithm), fault_(fault) {}

  [[nodiscard]] std::string describe() const override {
    return std::string("emulated, ").append(algorithm_.name);
  }
  Contract supports(const Request& request) override;
  Tensors run(const Request& request) override;

  // For Fault::call: the rest of a call, and what earlier ones left.
  [[nodiscard]] Tensors compute(const Request& request) const;
  [[nodiscard]] Index earlier_calls() const { return calls_; }
  [[nodiscard]] const Tensors& last_results() const { return last_results_; }

 private:
  Algorithm algorithm_;
  Fault fault_;
  Index calls_ = 0;
  Tensors last_results_;
};

}  // namespace mambacheck
