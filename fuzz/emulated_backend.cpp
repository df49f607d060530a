#include "fuzz/emulated_backend.hpp"

#include "reference/evaluate.hpp"

namespace mambacheck {
namespace {

class FaultyEmulation final : public Emulation {
 public:
  FaultyEmulation(const Algorithm& algorithm, Precision precision, const Fault& fault)
      : Emulation(algorithm, precision), fault_(fault) {}

  reference::Solution<double> solve(const reference::Recurrence<double>& given) override {
    reference::Recurrence<double> recurrence = given;
    if (fault_.operands != nullptr) fault_.operands(recurrence);
    reference::Solution<double> solution = Emulation::solve(recurrence);
    if (fault_.solution != nullptr) fault_.solution(recurrence, solution);
    return solution;
  }

 private:
  const Fault& fault_;
};

}  // namespace

Tensors EmulatedBackend::run(const Request& request) {
  Case problem = request.problem;
  if (fault_.inputs != nullptr) fault_.inputs(problem);
  FaultyEmulation arithmetic(algorithm_, problem.precision, fault_);
  const auto fields = reference::Rung<double>::evaluate(
      problem, reference::to_fields<double>(problem.inputs), arithmetic);

  Tensors results;
  const Contract contract = supports(request);
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.role == Role::output || (spec.role == Role::final_state && request.with_state)) {
      results.emplace(spec.name, Tensor(spec.type(contract), spec.shape(), fields.at(spec.name)));
    }
  }
  if (fault_.results != nullptr) fault_.results(request, results);
  return results;
}

}  // namespace mambacheck
