#include "properties/diagnosis/diagnose.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/progress.hpp"
#include "properties/diagnosis/onset.hpp"
#include "properties/diagnosis/search.hpp"
#include "properties/judge.hpp"
#include "reference/budget/perturbation.hpp"

namespace mambacheck {
namespace diagnosis {
namespace {

using reference::Expectation;
using reference::ExpectedTensor;

constexpr int kRefinements = 3;
// A typical error above so many sigmas is everywhere, as that of rounding is.
constexpr double kEverywhere = 0.7;

// The first result that fails, if any.
std::optional<Mismatch> first_mismatch(const Expectation& expectation, const Tensors& results,
                                       const std::vector<Finding>& findings) {
  const auto failed = std::ranges::find(findings, Verdict::fail, &Finding::verdict);
  for (const ExpectedTensor& expected : expectation.tensors) {
    if (failed != findings.end() && expected.spec.name == failed->tensor)
      return Mismatch{expected, expectation.contract, results.at(failed->tensor)};
  }
  return {};
}

// A subject, judged as if a choice were the profile: by that model's own truth and error budget.
struct Trial {
  const Subject* subject;
  Expectation expectation;
  Outcome outcome;

  Trial(const Subject& judged, const Variants& variants, const Choice& choice,
        const Contract& contract)
      : subject(&judged),
        expectation{contract, reference::structure_of(judged.problem, contract), {}} {
    reference::Truth truth;
    for (const auto& [name, values] : variants.bind(judged, {exact_arithmetic()})(choice)) {
      if (judged.results.contains(name)) truth[name].assign(values.begin(), values.end());
    }
    auto spreads = reference::perturbation_spreads(
        [&](reference::Arithmetic<double>& noise) {
          return variants.bind(judged, {noise})(choice);
        },
        judged.layout, contract, truth, expectation.structure.repetitive);
    for (const TensorSpec& spec : judged.layout) {
      if (!truth.contains(spec.name)) continue;
      reference::Spread& spread = spreads.at(spec.name);
      expectation.tensors.push_back(
          {spec, std::move(truth.at(spec.name)), {}, std::move(spread.sigma), spread.gain});
    }
    outcome.findings = judge(expectation, judged.results);
  }

  [[nodiscard]] std::optional<Mismatch> mismatch() const {
    return first_mismatch(expectation, subject->results, outcome.findings);
  }
  // A model whose budget swamps its results would match anything.
  [[nodiscard]] bool holds() const {
    return outcome.verdict() != Verdict::fail && outcome.findings[0].swamped < kNearlyAll;
  }
  // Whether another model's results would pass with this budget. The truth is then the other's.
  bool admits(const reference::Fields<double>& other) {
    for (ExpectedTensor& expected : expectation.tensors) {
      const std::vector<double>& values = other.at(expected.spec.name);
      expected.truth.assign(values.begin(), values.end());
    }
    return Outcome{.findings = judge(expectation, subject->results)}.verdict() != Verdict::fail;
  }
};

struct Coarser {
  Contract contract;
  std::string text;
  // A typical error below so many sigmas did not come from this rounding. A precision allows many
  // roundings, of which a port may have only one.
  double least_error = 0.02;
};

// Finest first. Coarse operands show from token 0 on, and a coarse state or angle only later.
std::vector<Coarser> coarser_than(const Contract& declared, bool from_the_start) {
  std::vector<Coarser> all;
  for (const Precision precision : {MC_F32, MC_TF32, MC_F16, MC_BF16}) {
    const Contract contract = loosest(default_contract(precision), declared);
    if (!from_the_start || precision <= declared.precision) continue;
    all.push_back({contract, fmt::format("the precision is {0}, not {1} (--precision {0})",
                                         name(precision), name(declared.precision))});
  }
  const auto add = [&](double mc_contract::*term, double value, std::string_view what) {
    Contract contract = declared;
    if (declared.precision == MC_F64 || contract.*term >= value) return;
    contract.*term = value;
    all.push_back(
        {contract, fmt::format("{} (--contract {})", what, changed_terms(contract)), 0.1});
  };
  if (!from_the_start || declared.operand_roundoff > 0x1p-20) {
    add(&mc_contract::state_roundoff, 0x1p-11, "the state is only as precise as f16");
    add(&mc_contract::state_roundoff, 0x1p-8, "the state is only as precise as bf16");
    add(&mc_contract::phase_error, 0x1p-6, "the summed angle is only as precise as bf16");
  }
  return all;
}

class Inquiry {
 public:
  Inquiry(const Subject& whole, const Variants& variants, const Contract& declared)
      : whole_(whole),
        variants_(variants),
        declared_(declared),
        search_(whole, variants, declared) {}

  // `choice` comes in as a hint, and leaves as what was found.
  Diagnosis run(std::optional<Choice>& choice, const Onset& own_onset) {
    std::vector<Choice> hints;
    if (choice) hints.push_back(offered_part(*choice));
    Choice found = search_.run(hints);
    Trial trial = settle(found, declared_);
    // The profile's own choice can hold here, if it was only the worst-case bound that failed.
    if (trial.holds() && found != search_.own()) return match(*(choice = found), trial, "");

    const auto mismatch = trial.mismatch();
    if (mismatch && mismatch->typical_error() > kEverywhere && !mismatch->gain()) {
      const bool from_the_start = mismatch->first_token(trial.subject->problem) == 0;
      for (const auto& [contract, text, least_error] : coarser_than(declared_, from_the_start)) {
        Choice loose = found;
        Trial other = from_the_start ? settle(loose, contract) : attempt(loose, contract);
        const Mismatch left{other.expectation.out(), contract, other.subject->results.at("out")};
        if (other.holds() &&
            (mismatch->expected.spec.name != "out" || left.typical_error() > least_error))
          return match(*(choice = loose), other, text);
      }
    }

    if (!mismatch || (mismatch->expected.spec.name == "out" && !mismatch->gain()))
      found = search_.supported_part(found);
    if (found == search_.own()) return {.onset = own_onset};
    choice = found;
    const Trial rest(whole_, variants_, found, declared_);
    if (!rest.mismatch()) return {.onset = own_onset};
    return {.differences = differences(found), .onset = rest.mismatch()->onset(whole_.problem)};
  }

 private:
  // A hint from another case may have options that this one rules out.
  [[nodiscard]] Choice offered_part(const Choice& hint) const {
    Choice choice = search_.own();
    for (const Convention& convention : search_.conventions()) {
      for (const Option& option : convention.options) {
        if (!convention.at_edges && option.value == hint.values[convention.slot])
          choice = convention.with(choice, option);
      }
    }
    return choice;
  }

  // On the whole case, unless its start is enough to fail.
  [[nodiscard]] Trial attempt(const Choice& choice, const Contract& contract) const {
    Trial start(search_.sample(), variants_, choice, contract);
    return start.mismatch() ? std::move(start) : Trial(whole_, variants_, choice, contract);
  }

  // Improves a choice by what its failures show, and returns its last trial.
  Trial settle(Choice& choice, const Contract& contract) {
    for (int round = 0;; ++round) {
      Trial trial = attempt(choice, contract);
      const auto mismatch = trial.mismatch();
      if (!mismatch || round == kRefinements) return trial;
      const Index token = mismatch->first_token(trial.subject->problem).value_or(0);
      const Choice next = mismatch->expected.spec.name != "out" ? search_.refine_states(choice)
                          : token > 0                           ? search_.refine_from(token, choice)
                                                                : choice;
      if (next == choice) return trial;
      choice = next;
    }
  }

  [[nodiscard]] std::vector<Difference> differences(const Choice& choice) const {
    std::vector<Difference> all;
    for (const Convention& convention : search_.conventions()) {
      if (convention.differs(choice)) all.push_back({convention.topic, convention.text(choice)});
    }
    return all;
  }

  Diagnosis match(const Choice& choice, Trial& trial, const std::string& precision) {
    Diagnosis found{differences(choice), true, trial.outcome.decisive()->worst().ratio};
    if (!precision.empty()) found.differences.push_back({"the precision", precision});
    const Model model = variants_.bind(whole_, {exact_arithmetic()});
    std::set<const Convention*> undecided;
    for (const auto& [convention, rival, undone] : search_.rivals(choice)) {
      const Convention* doubted = undone != nullptr ? undone : convention;
      if (undecided.contains(doubted) || !trial.admits(model(rival))) continue;
      const std::string text =
          convention->differs(rival) ? convention->text(rival) : "the profile's own";
      if (doubted->differs(choice)) {
        std::ranges::find(found.differences, doubted->topic, &Difference::topic)
            ->or_equally.push_back(text);
      } else {
        undecided.insert(doubted);
        found.undecided.push_back({doubted->topic, text});
      }
    }
    return found;
  }

  const Subject& whole_;
  const Variants& variants_;
  Contract declared_;
  Search search_;
};

}  // namespace
}  // namespace diagnosis

Diagnosis Diagnoser::diagnose(const Case& problem, const reference::Expectation& expectation,
                              const Tensors& results, const Tensors& extras) {
  using namespace diagnosis;
  const Progress progress("diagnosis", 1);
  const auto mismatch = first_mismatch(expectation, results, judge(expectation, results));
  if (!mismatch) return {};
  const Onset onset = mismatch->onset(problem);
  const Variants* variants = variants_of(*problem.profile);
  if (variants == nullptr || problem.sizes.gradients || !results.contains("out") ||
      problem.sizes.T == 0)
    return {.onset = onset};

  const std::pair key(problem.profile, problem.op);
  std::optional<Choice> choice;
  if (hints_.contains(key)) choice = hints_.at(key);
  const Subject whole(problem, extras, results);
  Diagnosis found = Inquiry(whole, *variants, expectation.contract).run(choice, onset);
  if (choice) hints_.insert_or_assign(key, *choice);
  return found;
}

}  // namespace mambacheck
