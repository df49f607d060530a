#pragma once

#include "backends/backend.hpp"
#include "fuzz/emulation.hpp"

namespace mambacheck {

// A seeded fault: changes to what goes into a correct kernel, or comes out of it.
struct Fault {
  void (*inputs)(Case& problem) = nullptr;
  void (*operands)(reference::Recurrence<double>& recurrence) = nullptr;
  void (*solution)(const reference::Recurrence<double>& recurrence,
                   reference::Solution<double>& solution) = nullptr;
  void (*results)(const Request& request, Tensors& results) = nullptr;
};

// Every path runs the same algorithm. Without a fault, it is a correct kernel.
class EmulatedBackend final : public Backend {
 public:
  explicit EmulatedBackend(const Algorithm& algorithm, Fault fault = {})
      : algorithm_(algorithm), fault_(fault) {}

  [[nodiscard]] std::string describe() const override { return std::string(algorithm_.name); }
  Contract supports(const Request& request) override {
    return declared_contract(algorithm_, request.problem.precision);
  }
  Tensors run(const Request& request) override;

 private:
  Algorithm algorithm_;
  Fault fault_;
};

}  // namespace mambacheck
