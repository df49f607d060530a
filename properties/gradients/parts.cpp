#include "properties/gradients/parts.hpp"

#include <algorithm>

#include "properties/judge.hpp"

namespace mambacheck {

Parts::Parts(const Case& whole) : whole_(whole), layout_(whole.layout()) {
  for (const TensorSpec& spec : layout_) {
    if (spec.is_result()) sums_.try_emplace(spec.name, DType::f64, spec.shape());
  }
}

void Parts::add(const TensorSpec& spec, const Tensors& part, std::string_view axis, Index first) {
  if (!part.contains(spec.name)) sums_.erase(spec.name);
  if (!sums_.contains(spec.name)) return;
  Tensor& sum = sums_.at(spec.name);
  const Tensor& share = part.at(spec.name);
  if (const auto along = spec.axis(axis)) {
    sum.paste(*along, first, share.converted(DType::f64));
  } else {
    sum = transformed(sum, [&](Index i, double value) { return value + share.at(i); });
  }
}

void Parts::add_tokens(const Execution& part, Index first_token) {
  contract_ = loosest(contract_.value_or(part.contract), part.contract);
  for (const TensorSpec& spec : layout_) {
    if (spec.role == Role::output) add(spec, part.results, "T", first_token);
  }
}

void Parts::add_states(const Tensors& gradients, Index first_sequence) {
  for (const TensorSpec& spec : layout_) {
    if (spec.role == Role::final_state) add(spec, gradients, "n", first_sequence);
  }
}

Outcome Parts::judged(const Execution& one_call, Oracle& oracle, const std::string& how) const {
  const Contract contract = loosest(contract_.value_or(one_call.contract), one_call.contract);
  const auto& expectation = oracle.expect(whole_, contract);
  Outcome outcome{.contract = changed_terms(contract)};
  const auto differences = compare_runs(expectation, sums_, one_call.results, "difference");
  if (std::ranges::count(differences, Verdict::fail, &Finding::verdict) > 0)
    outcome.add(differences, how + ", the gradients differ from those of one call");
  outcome.add(judge(expectation, sums_),
              how + ", the gradients are near those of one call, but differ from the reference");
  return outcome;
}

}  // namespace mambacheck
