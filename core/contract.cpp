#include "core/contract.hpp"

#include <algorithm>
#include <cmath>

#include "core/choose.hpp"

namespace mambacheck {
namespace {

// Sums over a whole sequence are sound up to here. Beyond, they must restart, wrap or be declared.
constexpr std::int64_t kDefaultWindow = 4096;
constexpr std::int64_t kMaxWindow = std::int64_t{1} << 40;
constexpr std::string_view kWindowName = "sum_window";

struct Term {
  std::string_view name;
  double mc_contract::*value;
};

constexpr std::array<Term, 6> kTerms = {{
    {"operand_roundoff", &mc_contract::operand_roundoff},
    {"phase_error", &mc_contract::phase_error},
    {"angle_error", &mc_contract::angle_error},
    {"phase_roundoff", &mc_contract::phase_roundoff},
    {"state_roundoff", &mc_contract::state_roundoff},
    {kWindowName, nullptr},
}};

std::string spell(double value) {
  int exponent = 0;
  if (std::frexp(value, &exponent) == 0.5) return fmt::format("2^{}", exponent - 1);
  return fmt::format("{}", value);
}

double parse_value(std::string_view name, std::string_view text) {
  const bool power = text.starts_with("2^");
  const auto number = parse_number<double>(text.substr(power ? 2 : 0));
  if (!number)
    throw InputError("contract term {} is '{}'; expected such as 0.001 or 2^-10", name, text);
  return power ? std::exp2(*number) : *number;
}

// Below f64 the truth is itself worked out in f64, and cannot judge anything much finer.
double smallest_allowed(const Contract& contract, const Term& term) {
  if (term.value == &mc_contract::operand_roundoff) return contract.accumulator_roundoff();
  if (term.value == &mc_contract::phase_roundoff) {
    return contract.precision == MC_F64 ? 0x1p-53 : 0x1p-40;
  }
  return 0;
}

// The budgets of f64 magnify each term, and it must stay small.
double largest_allowed(const Contract& contract) {
  return contract.precision == MC_F64 ? 0x1p-20 : 0x1p-3;
}

}  // namespace

DType Contract::angle_type() const {
  return phase_roundoff < accumulator_roundoff() ? DType::f64 : wide;
}

Contract default_contract(Precision precision) {
  struct Row {
    DType narrow, wide;
    double operand, phase, angle, underflow;
  };
  // In the order of mc_precision. f32 and bf16 may flush subnormals to zero; f16 may not.
  constexpr std::array<Row, 5> kRows = {{
      {DType::f64, DType::f64, 0x1p-53, 0, 0, 0x1p-1022},
      {DType::f32, DType::f32, 0x1p-24, 0, 0, 0x1p-126},
      {DType::f32, DType::f32, 0x1p-11, 0, 0, 0x1p-126},
      {DType::f16, DType::f32, 0x1p-11, 0, 0, 0x1p-25},
      {DType::bf16, DType::f32, 0x1p-8, 0x1p-6, 0x1p-11, 0x1p-126},
  }};
  const Row& row = kRows.at(precision);
  const mc_contract terms = {.operand_roundoff = row.operand,
                             .phase_error = row.phase,
                             .angle_error = row.angle,
                             .phase_roundoff = unit_roundoff(row.wide),
                             .state_roundoff = 0,
                             .sum_window = kDefaultWindow};
  return {terms, precision, row.narrow, row.wide, row.underflow};
}

Contract loosest(Contract first, const Contract& second) {
  for (const Term& term : kTerms) {
    if (term.value != nullptr) first.*term.value = std::max(first.*term.value, second.*term.value);
  }
  first.sum_window = std::max(first.sum_window, second.sum_window);
  return first;
}

void validate(const Contract& contract) {
  for (const Term& term : kTerms) {
    if (term.value == nullptr) continue;
    const double value = contract.*term.value;
    const double low = smallest_allowed(contract, term), high = largest_allowed(contract);
    if (!(value >= low && value <= high)) {
      throw InputError("contract term {} is {}; in {} it must lie between {} and {}", term.name,
                       spell(value), name(contract.precision), spell(low), spell(high));
    }
  }
  if (contract.sum_window < 0 || contract.sum_window > kMaxWindow) {
    throw InputError("contract term {} must be a whole number from 0 to 2^40", kWindowName);
  }
}

std::string changed_terms(const Contract& contract) {
  const Contract usual = default_contract(contract.precision);
  std::vector<std::string> changes;
  for (const Term& term : kTerms) {
    if (term.value != nullptr && contract.*term.value != usual.*term.value) {
      changes.push_back(fmt::format("{}={}", term.name, spell(contract.*term.value)));
    }
  }
  if (contract.sum_window != usual.sum_window) {
    changes.push_back(fmt::format("{}={}", kWindowName, contract.sum_window));
  }
  return join(changes, ",");
}

Contract parse_contract(Precision precision, std::string_view changed_terms) {
  Contract contract = default_contract(precision);
  if (changed_terms.empty() || changed_terms == "default") return contract;
  for (const std::string_view change : split(changed_terms, ',')) {
    const auto sides = split(change, '=');
    const Term& term = choose("contract term", sides[0], kTerms, &Term::name);
    if (sides.size() != 2) throw InputError("contract term {} needs '=' and a value", term.name);
    if (term.value != nullptr) {
      contract.*term.value = parse_value(term.name, sides[1]);
    } else {
      contract.sum_window = parse_number<std::int64_t>(sides[1]).value_or(-1);
    }
  }
  validate(contract);
  return contract;
}

}  // namespace mambacheck
