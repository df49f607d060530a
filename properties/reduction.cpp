// Reduction. Mamba-2's scan is Mamba-3's with lam = 1 and no rotation. An implementation that has
// both must give the same for the same problem; one that has only Mamba-2 is held to the reference
// of Mamba-3.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"
#include "reference/numbers/activations.hpp"

namespace mambacheck {
namespace {

// Its angles, biases and other states are 0.
Case as_mamba3(const Case& given) {
  Case problem = given;
  problem.profile = &parse_profile("mamba3");
  problem.sizes.S = given.sizes.N / 2;
  problem.sizes = problem.profile->fit(MC_SCAN, problem.sizes);
  problem.inputs.clear();
  const Contract contract = default_contract(given.precision);
  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.is_result()) problem.inputs.try_emplace(spec.name, spec.type(contract), spec.shape());
  }
  const Tensors& from = given.inputs;
  for (const auto& [name, old_name] : {std::pair("V", "x"),
                                       {"K", "B"},
                                       {"Q", "C"},
                                       {"Z", "z"},
                                       {"D", "D"},
                                       {"Input_SSM_State", "initial_states"},
                                       {"cu_seqlens", "cu_seqlens"}}) {
    if (from.contains(old_name)) problem.inputs.at(name) = from.at(old_name);
  }

  const Index T = given.sizes.T, H = given.sizes.H;
  const auto step = [&](Index i) {  // from [b,T,H] to [b,H,T]
    const Index head = i / T % H;
    return reference::softplus(from.at("dt").at((i / (H * T) * T + i % T) * H + head) +
                               (given.sizes.unbiased ? 0 : from.at("dt_bias").at(head)));
  };
  return with_inputs(problem, {Quantity::step, Quantity::log_decay, Quantity::mix_logit},
                     [&](const TensorSpec& spec, Index i, double) {
                       if (spec.quantity == Quantity::mix_logit)
                         return 800.0;  // lam is 1 even in f64
                       return (spec.quantity == Quantity::step ? 1 : from.at("A").at(i / T % H)) *
                              step(i);
                     });
}

Outcome reduction(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.channel_skip = false;
  const Case problem = generate(recipe), general = as_mamba3(problem);
  const auto [results, contract] = execute(backend, problem, recipe.path);
  Outcome outcome{.contract = changed_terms(contract)};

  std::optional<Execution> other;
  try {
    other = execute(backend, general, recipe.path);
  } catch (const Declined&) {
    outcome.notes.emplace_back("it has no Mamba-3 scan, so the reference stood in for that");
  }
  const reference::Expectation& own = oracle.expect(problem, contract);
  const reference::Expectation& theirs = oracle.expect(general, other ? other->contract : contract);
  for (const reference::ExpectedTensor& expected : own.tensors) {
    const auto& twin = *std::ranges::find(theirs.tensors, expected.spec.quantity,
                                          [](const auto& tensor) { return tensor.spec.quantity; });
    if (!results.contains(expected.spec.name) || expected.truth.empty()) continue;
    const Tensor& got = results.at(expected.spec.name);
    const bool ran = other && other->results.contains(twin.spec.name);
    const reference::Limits limits(expected, own.contract, got.type()),
        twin_limits(twin, theirs.contract, got.type());
    const Finding finding = compare(expected.spec, "difference", got.size(), [&](Index i) {
      const double wanted = ran ? other->results.at(twin.spec.name).at(i) : twin.truth[i].hi;
      return Sample{got.at(i), wanted, got.at(i) - wanted,
                    limits.allowed(i) + twin_limits.allowed(i), limits.magnitude(i)};
    });
    outcome.add({finding}, "it differs from the Mamba-3 scan with lam = 1 and no rotation");
  }
  return outcome;
}

}  // namespace

Property reduction_property() {
  return {"reduction",
          reduction,
          {
              {MC_SCAN, "b2,T70,H4,G2,N8,P5,gate,skip,resumed", "slow_decay"},
              {MC_SCAN, "T30,H2,N6,P8,nobias,n3", "typical"},
          },
          kFixedRates | kScalarDecay};
}

}  // namespace mambacheck
