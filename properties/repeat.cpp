// The same call gives the same bits, whatever ran in between. A race seldom does.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/comparison.hpp"
#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

constexpr int kRepeats = 4;

Finding compare_bits(const TensorSpec& spec, const Tensor& again, const Tensor& first) {
  return compare(spec, "difference", first.size(), [&](Index i) {
    const double got = again.at(i), before = first.at(i);
    const bool same = got == before || (std::isnan(got) && std::isnan(before));
    return Sample{got, before, same ? 0 : got - before, 0, std::abs(before)};
  });
}

Outcome repeat(Backend& backend, const Recipe& recipe, Oracle& /*oracle*/) {
  const Case problem = generate(recipe);
  const Tensors first = execute(backend, problem, recipe.path).results;
  // It leaves other values in any scratch memory.
  execute(backend,
          with_inputs(problem, {Quantity::value, Quantity::layer_input},
                      [](const TensorSpec&, Index, double old) { return -old; }),
          recipe.path);

  Outcome outcome;
  for (int i = 0; i < kRepeats && outcome.verdict() != Verdict::fail; ++i) {
    const Tensors again = execute(backend, problem, recipe.path).results;
    for (const TensorSpec& spec : problem.layout()) {
      if (!first.contains(spec.name) || !again.contains(spec.name) ||
          first.at(spec.name).size() == 0)
        continue;
      const Tensor &a = again.at(spec.name), &b = first.at(spec.name);
      const bool same = a.type() == b.type() &&
                        std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
      if (!same || outcome.findings.empty())
        outcome.add({compare_bits(spec, a, b)},
                    "the same call gave other bits when it was repeated");
    }
  }
  return outcome;
}

}  // namespace

Property repeat_property() {
  return {"repeat",
          repeat,
          {
              {MC_SCAN, "b66,T5,H2,N8,P4,S2,gate", "typical"},
              {MC_SCAN, "T1,H2,N4,P4,S1", "typical"},
              // Enough heads of the fast shape to fill a GPU, over more than one chunk.
              {MC_SCAN, "b16,T130,H16,N64,P64,S16,gate", "typical", kScalarDecay, Tier::full},
              {MC_SCAN, "T66,H2,N64,P64,S16", "typical", kScalarDecay},
              {MC_LAYER, "b2,T5,H2,N8,P4,S2,d8,skip,resumed", "typical"},
          }};
}

}  // namespace mambacheck
