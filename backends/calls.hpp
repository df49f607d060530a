// How a case is cut into calls and laid out in memory, as the last part of a case id spells it.
#pragma once

#include "backends/execute.hpp"

namespace mambacheck {

struct Calls {
  Schedule before;  // the tokens that are left go to the case's own path
  Placement placement = Placement::compact;
};

// Those that any implementation may be given, with their names.
std::span<const std::pair<std::string_view, Placement>> placements();

// Such as "padded,parallel17,step3". It is empty for one call on compact tensors.
std::string to_string(const Calls& calls);
Calls parse_calls(std::string_view text);

}  // namespace mambacheck
