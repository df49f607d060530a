// Cutting a sequence, carrying the state forward and passing its gradient back, gives the gradients
// of one call.
#include <fmt/core.h>

#include <algorithm>

#include "backends/carried_state.hpp"
#include "core/gradients.hpp"
#include "properties/generate.hpp"
#include "properties/gradients/parts.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

const Tensor& needed(const Tensors& results, const std::string& name) {
  if (!results.contains(name)) throw Declined(fmt::format("it does not return '{}'", name));
  return results.at(name);
}

Outcome streaming(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0;
  recipe.sizes.T = std::max<Index>(recipe.sizes.T, 3);
  const Case whole = generate(recipe);
  const Execution one_call = execute(backend, whole, recipe.path);

  // The middle piece is one token, which both taps must cross.
  const Index T = recipe.sizes.T, cut = 1 + Random(recipe.seed)["cut"].below(T - 2);
  const std::array<Index, 3> starts = {0, cut, cut + 1};
  std::array pieces = {whole.tokens(0, cut), whole.tokens(cut, cut + 1), whole.tokens(cut + 1, T)};
  const std::vector<CarriedState> states = carried_states(whole.forward());
  for (std::size_t i = 1; i < pieces.size(); ++i) {
    const Tensors before = execute(backend, pieces.at(i - 1).forward(), recipe.path).results;
    pieces.at(i).sizes.resumed = true;
    for (const auto& [final, initial] : states)
      pieces.at(i).inputs.insert_or_assign(initial.name, needed(before, final.name));
  }

  Parts parts(whole);
  for (std::size_t i = pieces.size(); i-- > 0;) {
    Execution part = execute(backend, pieces.at(i), recipe.path);
    // A state's gradient that is handed back in a narrow type is a stored intermediate of the
    // whole, even for a kernel that has none within one call.
    for (const auto& [final, initial] : states) {
      if (i == 0) break;
      double& roundoff = part.contract.operand_roundoff;
      roundoff = std::max(roundoff,
                          unit_roundoff(needed(part.results, gradient_name(initial.name)).type()));
    }
    parts.add_tokens(part, starts.at(i));
    if (i == 0) {
      parts.add_states(part.results, 0);
      break;
    }
    pieces.at(i - 1).sizes.state_gradients = true;
    for (const auto& [final, initial] : states) {
      pieces.at(i - 1).inputs.insert_or_assign(gradient_name(final.name),
                                               needed(part.results, gradient_name(initial.name)));
    }
  }
  return parts.judged(one_call, oracle, fmt::format("cut before and after T={}", cut));
}

}  // namespace

Property gradient_streaming_property() {
  return {.name = "grad-streaming",
          .run = streaming,
          .sketches =
              {
                  {MC_SCAN, "T140,N6,P3,S2,gate,skip", "slow_decay"},
                  {MC_SCAN, "b2,T12,N6,P3,S3,R2,resumed,gradstate", "slow_decay"},
              },
          .backward = true};
}

}  // namespace mambacheck
