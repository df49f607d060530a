#include "fuzz/mutants/mutant.hpp"

#include <algorithm>

namespace mambacheck {

Mutant::Mutant(std::string_view name, Targets targets, Factory backend)
    : name(name), targets(std::move(targets)), backend(std::move(backend)) {}

Mutant::Mutant(std::string_view name, Targets targets, Fault fault, std::string_view algorithm)
    : Mutant(name, std::move(targets),
             [=] { return std::make_unique<EmulatedBackend>(parse_algorithm(algorithm), fault); }) {
}

Mutant Mutant::models(std::string_view public_report) && {
  report = public_report;
  return std::move(*this);
}

Mutant Mutant::under(std::string_view its_property) && {
  property = its_property;
  return std::move(*this);
}

Mutant Mutant::harmless_in(std::vector<Precision> precisions) && {
  harmless = std::move(precisions);
  return std::move(*this);
}

Mutant Mutant::survives_in(std::vector<Precision> precisions, std::string_view why) && {
  surviving = std::move(precisions);
  survival_reason = why;
  return std::move(*this);
}

Mutant Mutant::live_only() && {
  fits_a_file = false;
  return std::move(*this);
}

bool Mutant::is_fault_in(const Target& target, Precision precision) const {
  return std::ranges::count(targets, target) > 0 && std::ranges::count(harmless, precision) == 0;
}

void add_class(Mutants& all, std::string_view fault_class, const Mutants& members) {
  for (const Mutant& member : members) all.emplace_back(member).fault_class = fault_class;
}

std::span<const Mutant> mutants() {
  static const Mutants all = [] {
    Mutants list;
    add_formula_mutants(list);
    add_numeric_mutants(list);
    add_tiling_mutants(list);
    add_state_mutants(list);
    add_addressing_mutants(list);
    add_mixer_mutants(list);
    add_backward_mutants(list);
    return list;
  }();
  return all;
}

}  // namespace mambacheck
