#include "fuzz/emulated_backend.hpp"

#include "fuzz/emulated_scan.hpp"
#include "reference/evaluate.hpp"

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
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

 private:
  CorrectScan correct_;
  const Fault& fault_;
};

}  // namespace

Solution CorrectScan::operator()(const Recurrence& recurrence) const {
  return emulated_scan(recurrence, algorithm, contract);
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
  const auto fields = reference::Rung<double>::evaluate(
      problem, reference::to_fields<double>(problem.inputs), arithmetic);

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
