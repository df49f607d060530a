// Strided, broadcast, unaligned and far-offset views give what compact tensors give. The gaps
// between elements hold NaN.
#include <fmt/core.h>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

constexpr std::array<std::pair<Placement, const char*>, 7> kViews = {{
    {Placement::padded, "padded rows"},
    {Placement::scattered, "reversed axes, gaps and no alignment"},
    {Placement::odd_strides, "odd strides on axes of length 1"},
    {Placement::broadcast, "stride 0 over the batch"},
    {Placement::fenced, "tensors that end at a protected page"},
    {Placement::far_tokens, "tokens past 2^31 and 2^32 elements"},
    {Placement::far_rows, "rows past 2^31 and 2^32 elements"},
}};

// So that there is something to broadcast.
Case with_shared_keys(const Case& problem) {
  return with_inputs(problem, {Quantity::key}, [&](const TensorSpec& spec, Index i, double old) {
    const Tensor& keys = problem.inputs.at(spec.name);
    return spec.axis("b") == 0 ? keys.at(i % (keys.size() / problem.sizes.b)) : old;
  });
}

Outcome layout(Backend& backend, const Recipe& recipe, Oracle& oracle) {
  const Case problem = with_shared_keys(generate(recipe));
  const Execution compact = execute(backend, problem, recipe.path);
  Outcome outcome;
  for (const auto& [placement, what] : kViews) {
    try {
      const auto [results, contract] = execute(backend, problem, recipe.path, placement);
      const auto& expectation = oracle.expect(problem, loosest(contract, compact.contract));
      outcome.add(compare_runs(expectation, results, compact.results, "difference"),
                  fmt::format("with {}, the results differ from those of compact tensors", what));
    } catch (const Declined& declined) {
      outcome.notes.push_back(fmt::format("not checked with {}: {}", what, declined.what()));
    } catch (const BackendFailure& failure) {
      throw BackendFailure(fmt::format("with {}, {}", what, failure.what()));
    }
  }
  return outcome;
}

}  // namespace

Property layout_property() {
  return {"layout",
          layout,
          {
              {MC_SCAN, "b2,T9,H4,G2,N12,P6,S3,R2,gate,skip,resumed", "typical"},
              {MC_SCAN, "T12,H2,N64,P64,S16,gate,skip,resumed,shared,n2", "typical"},
              {MC_LAYER, "b2,T5,H2,N8,P8,S2,d16,skip,outnorm,resumed", "typical"},
              // Here a far row's stride fits 31 bits, and only its product with an index does not.
              {MC_SCAN, "b5,T3,H2,N8,P4,S2,gate,resumed", "typical"},
              // Its four offsets end right at the protected page.
              {MC_SCAN, "T9,H2,N4,P4,S1,skip,chanskip,n3", "typical"},
          }};
}

}  // namespace mambacheck
