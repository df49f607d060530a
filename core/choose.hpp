#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"

namespace mambacheck {

// The choice of that name. Otherwise an InputError, such as "unknown path 'x'; expected one of
// ...".
template <class Choices, class Name>
const auto& choose(std::string_view kind, std::string_view text, const Choices& choices,
                   Name name_of) {
  std::vector<std::string> names;
  for (const auto& choice : choices) {
    if (std::invoke(name_of, choice) == text) return choice;
    names.emplace_back(std::invoke(name_of, choice));
  }
  throw InputError("unknown {} '{}'; expected one of {}", kind, text, join(names));
}

}  // namespace mambacheck
