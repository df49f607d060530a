// A convention is one point on which ports differ, and an enum of its own names the options. A
// choice picks an option of each.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "core/tensor.hpp"

namespace mambacheck::diagnosis {

std::size_t new_slot();

template <class Enum>
std::size_t slot_of() {
  static const std::size_t slot = new_slot();
  return slot;
}

// The tokens before which a port loses state, counted from the start of a sequence.
struct Edges {
  enum class Repeat : std::uint8_t { once, multiples, onwards };
  Index token = 0;  // 0 is where an input state is taken up
  Repeat repeat = Repeat::once;

  [[nodiscard]] bool has(Index t) const;
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Edges&) const = default;
};

struct Choice {
  std::array<std::uint8_t, 96> values = {};  // by slot; a convention that is not offered has 0
  Edges edges = {};

  template <class Enum>
  [[nodiscard]] Enum get() const {
    return static_cast<Enum>(values[slot_of<Enum>()]);
  }
  template <class Enum>
  [[nodiscard]] bool is(Enum option) const {
    return get<Enum>() == option;
  }
  auto operator<=>(const Choice&) const = default;
};

struct Option {
  std::uint8_t value;
  std::string text;  // completes "Matches if: "
};

struct Convention {
  std::string topic;
  std::size_t slot;
  std::vector<Option> options;  // the profile's own first, then the likelier ones
  bool at_edges = false;        // its options act at Choice::edges
  // Those of one group tend to hide each other, so the search also changes two of them at once.
  std::string_view group = {};
  bool unusual = false;  // loses a tie with another convention that fits as well

  [[nodiscard]] bool differs(const Choice& choice) const {
    return choice.values[slot] != options[0].value;
  }
  [[nodiscard]] Choice with(Choice choice, const Option& option) const;
  [[nodiscard]] std::string text(const Choice& choice) const;
};

using Conventions = std::vector<Convention>;

Choice own_choice(const Conventions& conventions);

template <class Enum>
struct Variant {
  Enum option;
  std::string text;
  bool possible = true;  // false where the case's sizes or tensors rule it out
};

// Adds a convention. The profile's own option is skipped among the variants, so that profiles can
// share one list.
template <class Enum>
Convention& offer(Conventions& conventions, std::string topic, Enum own,
                  std::initializer_list<Variant<Enum>> variants) {
  Convention& convention = conventions.emplace_back(
      Convention{std::move(topic), slot_of<Enum>(), {{static_cast<std::uint8_t>(own), ""}}});
  for (const Variant<Enum>& variant : variants) {
    if (variant.possible && variant.option != own)
      convention.options.push_back({static_cast<std::uint8_t>(variant.option), variant.text});
  }
  return convention;
}

}  // namespace mambacheck::diagnosis
