// Linearity. The output for the sum of two x is the sum of their outputs, and scaling x, B or C
// scales the output. The factors are powers of two, so the relations are exact, and they are far
// from 1, where a clamp or a flush shows.
#include <fmt/core.h>

#include <algorithm>

#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

Outcome linearity(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.resumed = recipe.sizes.skip = false;
  recipe.sizes.T = std::max<Index>(recipe.sizes.T, 1);
  const bool narrow_range = recipe.precision == MC_F16;
  if (narrow_range) recipe.regime = "typical";
  const double up = narrow_range ? -0x1p7 : -0x1p20, down = narrow_range ? 0x1p-8 : 0x1p-20;

  // What is lost to underflow on the way down is dropped from the start.
  const DType narrow = default_contract(recipe.precision).narrow;
  const Case problem = with_inputs(
      generate(recipe), {value, key, query},
      [&](const TensorSpec&, Index, double old) { return round_to(narrow, old * down) / down; });
  const auto run = [&](const Case& variant) {
    return measure(backend, variant, recipe.path, oracle);
  };
  const Measured whole = run(problem);

  const auto part = [&, split = Random(recipe.seed)["split"]](double side) {
    return run(with_inputs(problem, {value}, [&](const TensorSpec&, Index i, double old) {
      return split[i].sign() == side ? old : 0;
    }));
  };
  Outcome outcome;
  outcome.add({compare_with_sum(whole, {part(1), part(-1)})},
              "the output for the sum of two x is not the sum of their outputs");
  const std::array<std::pair<const char*, std::vector<Quantity>>, 3> operands = {
      {{"x", {value}}, {"B", {key, key_bias}}, {"C", {query, query_bias}}}};
  for (const auto& [operand, quantities] : operands) {
    for (const double factor : {up, down}) {
      const Case scaled = with_inputs(
          problem, quantities, [=](const TensorSpec&, Index, double old) { return factor * old; });
      outcome.add({compare_with_sum(run(scaled), {whole}, factor)},
                  fmt::format("with {} times {:.3g}, the output does not scale by as much", operand,
                              factor));
    }
  }
  return outcome;
}

}  // namespace

Property linearity_property() {
  return {"linearity", linearity, {{MC_SCAN, "T67,N8,P4,S2,gate", "typical"}}};
}

}  // namespace mambacheck
