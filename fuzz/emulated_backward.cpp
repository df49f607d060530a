#include "fuzz/emulated_backward.hpp"

#include "fuzz/emulated_adjoint.hpp"
#include "reference/gradients/backward.hpp"

namespace mambacheck {

Tensors EmulatedBackward::run(const Request& request) {
  if (!request.problem.sizes.gradients) return forward_.run(request);
  Case problem = request.problem;
  if (fault_.inputs != nullptr) fault_.inputs(problem);

  const Contract contract = supports(request);
  const auto emulated = [&](const auto&... operands) {
    return emulated_adjoint(operands..., algorithm_, contract);
  };
  const BackwardFault::Correct correct{emulated, emulated};
  BackwardFault::Correct forms = correct;
  if (fault_.matrix != nullptr)
    forms.matrix = [&](const auto& r, const auto& up) { return fault_.matrix(r, up, correct); };
  if (fault_.diagonal != nullptr)
    forms.diagonal = [&](const auto& entries) { return fault_.diagonal(entries, correct); };
  Emulation arithmetic(algorithm_, problem.precision);
  const auto fields = reference::Backward<double>::evaluate(
      problem, reference::to_fields<double>(problem.inputs), arithmetic, forms);

  Tensors results;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.role == Role::output || (spec.role == Role::final_state && request.with_state))
      results.emplace(spec.name, Tensor(spec.type(contract), spec.shape(), fields.at(spec.name)));
  }
  if (fault_.results != nullptr) fault_.results(request, results);
  return results;
}

}  // namespace mambacheck
