// Two-tap. An impulse at s is absent before s, weighs gamma_s at s and gamma_s alpha_{s+1} +
// beta_{s+1} at s + 1, and only decays afterwards; also across the edges of chunks and of calls.
#include <algorithm>

#include "backends/execute.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "properties/property.hpp"

namespace mambacheck {
namespace {

constexpr std::array kPhases = {"an output moved before its impulse",
                                "the first tap, gamma, is wrong",
                                "the second tap, gamma alpha + beta, is wrong",
                                "both taps are right, but the later decay or rotation is not"};

void judge_taps(const Case& problem, const Execution& execution, const std::string& how,
                Oracle& oracle, Outcome& outcome) {
  const reference::Expectation& expectation = oracle.expect_impulse(problem, execution.contract);
  const reference::ExpectedTensor& expected = expectation.out();
  const Tensor& out = execution.results.at("out");
  std::vector<Finding> findings = judge(expectation, execution.results);
  outcome.contract = changed_terms(execution.contract);
  if (findings.empty() || findings[0].verdict() != Verdict::fail) return outcome.add(findings);

  // The earliest phase that fails is the cause: later ones inherit its error.
  const reference::Limits limits(expected, execution.contract, out.type());
  const TensorSpec& spec = expected.spec;
  Index earliest = kPhases.size() - 1;
  for (Index i = 0; i < out.size(); ++i) {
    if (std::abs(limits.error(i, out.at(i))) <= limits.allowed(i)) continue;
    const Index impulse = impulse_token(problem.sizes, spec.coordinate(i, "b"),
                                        spec.coordinate(i, "H"), spec.coordinate(i, "P"));
    earliest = std::clamp<Index>(spec.coordinate(i, "T") - impulse + 1, 0, earliest);
  }
  outcome.add(findings, kPhases.at(earliest) + how);
}

Outcome two_tap(Backend& backend, const Recipe& given, Oracle& oracle) {
  Recipe recipe = given;
  recipe.sizes.members = 0;
  recipe.sizes.resumed = false;
  Regime regime = parse_regime(recipe.regime);
  regime.values = Regime::Values::impulse;
  const Case problem = generate(recipe, regime);

  Outcome outcome;
  const Path path = recipe.path;
  judge_taps(problem, execute(backend, problem, path), "", oracle, outcome);
  if (path == MC_STEP) return outcome;
  try {
    // The calls end just after the impulses at tokens 0, 15 and 63.
    judge_taps(problem, execute(backend, problem, {{path, 1}, {path, 15}, {path, 48}, {path, 0}}),
               ", when a call ends between the taps", oracle, outcome);
  } catch (const Declined& declined) {
    outcome.notes.push_back(std::string("not checked across calls: ") + declined.what());
  }
  return outcome;
}

}  // namespace

Property two_tap_property() {
  return {"two-tap",
          two_tap,
          {
              {MC_SCAN, "T132,N8,P12,S2", "taps"},
              {MC_SCAN, "T70,N8,P12,S4,R2", "taps"},
              {MC_SCAN, "T70,N64,P64,S16", "taps"},
              {MC_SCAN, "T70,N4,P12,S2", "lam_one"},
              {MC_SCAN, "T70,N4,P12,S2", "lam_zero"},
          },
          kTwoTaps};
}

}  // namespace mambacheck
