// A packed row gives the gradients of its members taken one by one.
#include <algorithm>

#include "backends/carried_state.hpp"
#include "core/gradients.hpp"
#include "properties/generate.hpp"
#include "properties/gradients/parts.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

// No tokens, so no call: the states' gradients pass through.
Tensors passed_back(const Case& member) {
  Tensors gradients;
  for (const auto& [final, initial] : carried_states(member.forward())) {
    gradients.emplace(gradient_name(initial.name), member.sizes.state_gradients
                                                       ? member.inputs.at(gradient_name(final.name))
                                                       : Tensor(DType::f64, final.shape()));
  }
  return gradients;
}

Outcome packing(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.b = 1;
  recipe.sizes.members = std::max<Index>(recipe.sizes.members, 2);
  const Case whole = generate(recipe);
  const Execution one_call = execute(backend, whole, recipe.path);

  Parts parts(whole);
  const std::vector<Sequence> sequences = whole.sequences();
  for (Index i = 0; i < std::ssize(sequences); ++i) {
    const Case member = whole.member(i);
    if (member.sizes.T == 0) {
      parts.add_states(passed_back(member), i);
      continue;
    }
    const Execution part = execute(backend, member, recipe.path);
    parts.add_tokens(part, sequences[i].begin);
    parts.add_states(part.results, i);
  }
  Outcome outcome = parts.judged(one_call, oracle, "with each member on its own");
  outcome.add(judge(oracle.expect(whole, one_call.contract), one_call.results),
              "packed, the gradients differ from the reference");
  return outcome;
}

}  // namespace

Property gradient_packing_property() {
  return {.name = "grad-packing",
          .run = packing,
          .sketches =
              {
                  {MC_SCAN, "T200,N6,P3,S2,gate,skip,n2", "slow_decay"},
                  // Boundaries beside a chunk's edge, an empty member, and one of one token.
                  {MC_SCAN, "T80,N4,P3,S2,R2,resumed,gradstate,n6", "slow_decay"},
              },
          .backward = true};
}

}  // namespace mambacheck
