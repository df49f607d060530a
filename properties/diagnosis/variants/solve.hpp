// Solves a recurrence as a port might: with state lost at edges, or with another second tap or
// rank sum. Each is put together from plain recurrences, which the engine solves.
#pragma once

#include "properties/diagnosis/variants/pieces.hpp"

namespace mambacheck::diagnosis {

using Recurrence = reference::Recurrence<double>;
using Solution = reference::Solution<double>;

// A set of the state's parts, which are lost at Choice::edges. A profile offers those that it has.
enum class Lost : std::uint8_t {
  nothing = 0,
  h = 1,
  tap = 2,
  h_and_tap = 3,
  angle = 4,
  tap_and_angle = 6,
  all = 7,
};
enum class SecondTap : std::uint8_t { turned, not_turned };
enum class RankStates : std::uint8_t { shared, separate };

// An empty r.h or r.write stands for zeros. A sketch may give y alone.
Solution solve(Recurrence r, const Choice& choice, Engine engine);

}  // namespace mambacheck::diagnosis
