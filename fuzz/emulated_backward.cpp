#include "fuzz/emulated_backward.hpp"

#include "fuzz/emulated_adjoint.hpp"
#include "reference/gradients/backward.hpp"

namespace mambacheck {

Tensors EmulatedBackward::run(const Request& request) {
  if (!request.problem.sizes.gradients) return forward_.run(request);
  Case problem = request.problem;
  const BackwardFault fault =
      fault_.when == nullptr || fault_.when(problem) ? fault_ : BackwardFault{};
  if (fault.inputs != nullptr) fault.inputs(problem);

  const Contract contract = supports(request);
  const auto emulated = [&](const auto&... operands) {
    return emulated_adjoint(operands..., algorithm_, contract);
  };
  const BackwardFault::Correct correct{emulated, emulated};
  BackwardFault::Correct forms = correct;
  if (fault.matrix != nullptr)
    forms.matrix = [&](const auto& r, const auto& up) { return fault.matrix(r, up, correct); };
  if (fault.diagonal != nullptr)
    forms.diagonal = [&](const auto& entries) { return fault.diagonal(entries, correct); };
  Emulation arithmetic(algorithm_, problem.precision);
  const auto fields = reference::Backward<double>::evaluate(
      problem, reference::to_fields<double>(problem.inputs), arithmetic, forms);

  Tensors results;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.role == Role::output || (spec.role == Role::final_state && request.with_state))
      results.emplace(spec.name, Tensor(spec.type(contract), spec.shape(), fields.at(spec.name)));
  }
  if (fault.results != nullptr) fault.results(request, results);
  return results;
}

}  // namespace mambacheck
