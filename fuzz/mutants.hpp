// Kernels that are wrong in one known way. They show that each property can fail.
#pragma once

#include "fuzz/emulated_backend.hpp"

namespace mambacheck {

struct Mutant {
  std::string_view name;
  std::string_view property;  // the one that is about this fault
  Fault fault;
  std::string_view algorithm = "recurrent";

  [[nodiscard]] EmulatedBackend backend() const {
    return EmulatedBackend(parse_algorithm(algorithm), fault);
  }
};

std::span<const Mutant> mutants();

}  // namespace mambacheck
