#include "backends/call_description.hpp"

#include <nlohmann/json.hpp>

#include "backends/arrangement.hpp"
#include "backends/carried_state.hpp"
#include "core/recipe.hpp"

namespace mambacheck {
namespace {

using Json = nlohmann::ordered_json;

// The others need control of the memory around the tensors, or of the results' memory.
bool is_a_matter_of_strides(Placement placement) {
  return placement == Placement::padded || placement == Placement::scattered ||
         placement == Placement::odd_strides;
}

Json describe(const TensorSpec& spec, const Request& request) {
  const Case& problem = request.problem;
  const auto given = problem.inputs.find(spec.name);
  const DType type = given != problem.inputs.end() ? given->second.type()
                                                   : spec.type(default_contract(problem.precision));
  Json tensor = {{"name", spec.name},
                 {"role", std::array{"input", "initial_state", "output", "final_state"}.at(
                              static_cast<std::size_t>(spec.role))},
                 {"dtype", info(type).name},
                 {"shape", spec.shape()},
                 {"axes", Json::array()}};
  for (const Axis& axis : spec.axes) tensor["axes"].push_back(axis.label);
  if (spec.is_result()) return tensor;
  if (spec.quantity == Quantity::angle_logit && problem.sizes.shared_angles) {
    tensor["broadcast_to"] = spec.shape();
    tensor["broadcast_to"][*spec.axis("H")] = problem.sizes.H;
  }
  if (is_a_matter_of_strides(request.placement)) {
    const Arrangement arrangement(spec, type, request.placement);
    tensor["strides"] = arrangement.strides;
    tensor["offset"] = arrangement.margin;
    tensor["extent"] = arrangement.slab;
  }
  return tensor;
}

}  // namespace

std::string describe_call(const Request& request) {
  const Case& problem = request.problem;
  Json call = {{"profile", problem.profile->name},
               {"op", name(problem.op)},
               {"path", name(request.path)},
               {"precision", name(problem.precision)},
               {"eps", problem.eps},
               {"sizes", to_string(problem.sizes)},
               {"placement", request.placement == Placement::compact     ? "compact"
                             : is_a_matter_of_strides(request.placement) ? "strided"
                                                                         : "other"},
               {"tensors", Json::array()},
               {"states", Json::array()}};
  for (const TensorSpec& spec : problem.layout())
    call["tensors"].push_back(describe(spec, request));

  for (const auto& [final, initial] : carried_states(problem.forward()))
    call["states"].push_back({{"initial", describe(initial, request)}, {"final", final.name}});
  return call.dump();
}

}  // namespace mambacheck
