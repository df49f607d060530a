// Results are finite wherever the reference is. One kind of input at a time goes to an extreme at
// which the naive form of a function overflows, or divides 0 by 0.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "backends/execute.hpp"
#include "properties/comparison.hpp"
#include "properties/generate.hpp"
#include "properties/relation.hpp"

namespace mambacheck {
namespace {

using enum Quantity;

struct Extreme {
  Quantity quantity;
  std::vector<double> values;
};

std::vector<Extreme> extremes(Precision precision) {
  // Past the overflow of exp. In f16 the results must still fit.
  const double large = precision == MC_F16 ? 100 : 1e4;
  // Past where an ulp of a running sum overflows exp.
  const double abyss = precision == MC_F64 ? -1e20 : -1e10;
  return {{gate, {large, -large}},       {mix_logit, {1e4, -1e4}},
          {angle_logit, {1e4, -1e4}},    {log_decay, {-200, -1e4}},
          {log_decay, {abyss, 0}},       {step, {0, 1e-30}},
          {step_logit, {large, -large}}, {step_bias, {large}},
          {step_bias, {-large}},         {layer_input, {0}}};
}

// One token in four, or all of a parameter.
Case driven(const Case& problem, const Extreme& extreme, const Random& random) {
  return with_inputs(problem, {extreme.quantity}, [&](const TensorSpec& spec, Index i, double old) {
    if (spec.axis("T") && random["token"][spec.coordinate(i, "T")].below(4) != 0) return old;
    return extreme.values[random[i].below(std::ssize(extreme.values))];
  });
}

// None if the truth comes so near to the largest number that an intermediate might pass it.
std::vector<Finding> judge_finite(const Case& problem, const Execution& run) {
  const reference::Truth truth = reference::compute_truth(problem, {reference::kDoubleBits});
  const double room = largest_finite(run.contract.narrow) / 8;
  std::vector<Finding> findings;
  for (const TensorSpec& spec : problem.layout()) {
    if (!run.results.contains(spec.name) || truth.at(spec.name).empty()) continue;
    const auto& expected = truth.at(spec.name);
    if (!std::ranges::all_of(expected, [=](auto value) { return std::abs(value.hi) < room; }))
      return {};
    const Tensor& got = run.results.at(spec.name);
    findings.push_back(compare(spec, "error", got.size(), [&](Index i) {
      return Sample{got.at(i), expected[i].hi, std::isfinite(got.at(i)) ? 0 : got.at(i), 0, 1};
    }));
  }
  return findings;
}

// Advice only: a masked product multiplies the NaN by 0, so most chunked kernels do this.
bool spreads_nan_backwards(Backend& backend, const Case& problem, Path path) {
  const Index last = problem.sizes.T - 1;
  if (path == MC_STEP || last < 1 || problem.sizes.gradients) return false;
  const Case spoilt =
      with_inputs(problem, {value, layer_input}, [=](const TensorSpec& spec, Index i, double old) {
        return spec.coordinate(i, "T") == last ? std::numeric_limits<double>::quiet_NaN() : old;
      });
  const Layout layout = problem.layout();
  const std::size_t axis = *std::ranges::find(layout, Role::output, &TensorSpec::role)->axis("T");
  try {
    const Tensor earlier = execute(backend, spoilt, path).results.at("out").slice(axis, 0, last);
    return std::ranges::any_of(earlier.values(), [](double got) { return std::isnan(got); });
  } catch (const BackendFailure&) {
    return false;  // to refuse a NaN is fine
  }
}

Outcome finite(Backend& backend, const Recipe& given, Oracle& /*oracle*/) {
  Recipe recipe = given;
  recipe.regime = "typical";
  const Case problem = generate(recipe);
  const Layout layout = problem.layout();
  Outcome outcome;
  for (const Extreme& extreme : extremes(recipe.precision)) {
    const auto spec = std::ranges::find(layout, extreme.quantity, &TensorSpec::quantity);
    if (spec == layout.end()) continue;
    const Case variant = driven(problem, extreme, Random(recipe.seed)["extremes"]);
    outcome.add(
        judge_finite(variant, execute(backend, variant, recipe.path)),
        fmt::format("a result is not finite when {} holds {:g}", spec->name, extreme.values[0]));
  }
  if (outcome.verdict() == Verdict::pass && spreads_nan_backwards(backend, problem, recipe.path))
    outcome.notes.emplace_back(
        "advice: a NaN in a later token reaches earlier outputs, so padding must be finite");
  return outcome;
}

}  // namespace

Property finite_property() {
  return {"finite",
          finite,
          {
              {MC_SCAN, "T70,H2,N8,P4,S2,gate,skip", "typical"},
              {MC_SCAN, "T20,N64,P64,S16,gate", "typical", kScalarDecay},
              {MC_LAYER, "T20,H2,N4,P2,S1,d8,skip,outnorm", "typical"},
          }};
}

}  // namespace mambacheck
