#include "fuzz/emulated_backend.hpp"

#include "fuzz/emulated_scan.hpp"
#include "reference/evaluate.hpp"

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
using Diagonal = reference::DiagonalRecurrence<double>;
using Solution = reference::Solution<double>;

class FaultyEmulation final : public Emulation {
 public:
  FaultyEmulation(const Algorithm& algorithm, Precision precision, const Fault& fault)
      : Emulation(algorithm, precision),
        correct_{algorithm, declared_contract(algorithm, precision)},
        fault_(fault) {}

  Solution solve(const Recurrence& given) override {
    Recurrence recurrence = given;
    if (fault_.operands != nullptr) fault_.operands(recurrence);
    Solution solution =
        fault_.solve != nullptr ? fault_.solve(recurrence, correct_) : correct_(recurrence);
    if (fault_.solution != nullptr) fault_.solution(recurrence, solution);
    return solution;
  }

  Solution solve_diagonal(const Diagonal& recurrence) override {
    return fault_.solve_diagonal != nullptr ? fault_.solve_diagonal(recurrence, correct_)
                                            : correct_(recurrence);
  }

  void after_softplus(Values steps) override {
    if (fault_.step == nullptr) return;
    for (double& dt : steps) dt = fault_.step(dt, correct_.contract.wide);
  }

 private:
  CorrectScan correct_;
  const Fault& fault_;
};

}  // namespace

Solution CorrectScan::operator()(const Recurrence& recurrence) const {
  return emulated_scan(recurrence, algorithm, contract);
}

Solution CorrectScan::operator()(const Diagonal& recurrence) const {
  return emulated_diagonal_scan(recurrence, algorithm, contract);
}

Contract EmulatedBackend::supports(const Request& request) {
  if (request.problem.sizes.gradients) throw Declined("it has no backward pass");
  return declared_contract(algorithm_, request.problem.precision);
}

Tensors EmulatedBackend::run(const Request& request) {
  last_results_ = fault_.call != nullptr ? fault_.call(request, *this) : compute(request);
  ++calls_;
  return last_results_;
}

Tensors EmulatedBackend::compute(const Request& request) const {
  Case problem = request.problem;
  if (fault_.inputs != nullptr) fault_.inputs(problem);
  FaultyEmulation arithmetic(algorithm_, problem.precision, fault_);
  const auto inputs = reference::to_fields<double>(problem.inputs);
  const auto fields = fault_.model != nullptr
                          ? fault_.model(problem, inputs, arithmetic)
                          : reference::Rung<double>::evaluate(problem, inputs, arithmetic);

  Tensors results;
  const Contract contract = declared_contract(algorithm_, request.problem.precision);
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.role == Role::output || (spec.role == Role::final_state && request.with_state)) {
      results.emplace(spec.name, Tensor(spec.type(contract), spec.shape(), fields.at(spec.name)));
    }
  }
  if (fault_.results != nullptr) fault_.results(request, results);
  return results;
}

}  // namespace mambacheck
