// Kernels that are wrong in one known way. They measure what the checks catch.
#pragma once

#include <functional>
#include <memory>

#include "fuzz/emulated_backend.hpp"

namespace mambacheck {

// What a mutant is a wrong implementation of. It must be caught in each of its targets on its own,
// since a user's kernel may have only that one.
struct Target {
  std::string_view profile;
  Op op;

  bool operator==(const Target&) const = default;
};

using Targets = std::vector<Target>;

struct Mutant {
  using Factory = std::function<std::unique_ptr<Backend>()>;

  Mutant(std::string_view name, Targets targets, Factory backend);
  Mutant(std::string_view name, Targets targets, Fault fault,
         std::string_view algorithm = "recurrent");

  // Each sets the field of its meaning.
  Mutant models(std::string_view public_report) &&;
  Mutant under(std::string_view its_property) &&;
  Mutant harmless_in(std::vector<Precision> precisions) &&;
  Mutant survives_in(std::vector<Precision> precisions, std::string_view why) &&;
  Mutant live_only() &&;

  [[nodiscard]] bool is_fault_in(const Target& target, Precision precision) const;

  std::string_view name;
  Targets targets;
  Factory backend;
  std::string_view fault_class;
  std::string_view report;                  // such as "state-spaces/mamba#911"
  std::string_view property = "reference";  // the one that is about this fault
  std::vector<Precision> harmless;          // where the contract allows what it does
  std::vector<Precision> surviving;         // where no check is known to catch it, for a reason
  std::string_view survival_reason;
  bool fits_a_file = true;  // false if it needs views, several calls, or inputs at which only
                            // finiteness can be judged
};

using Mutants = std::vector<Mutant>;

std::span<const Mutant> mutants();

// Appends the mutants of one class of faults.
void add_class(Mutants& all, std::string_view fault_class, const Mutants& members);

// One in each file of that name.
void add_addressing_mutants(Mutants& all);
void add_backward_mutants(Mutants& all);
void add_formula_mutants(Mutants& all);
void add_mixer_mutants(Mutants& all);
void add_numeric_mutants(Mutants& all);
void add_state_mutants(Mutants& all);
void add_tiling_mutants(Mutants& all);

}  // namespace mambacheck
