#include "properties/diagnosis/conventions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace mambacheck::diagnosis {

std::size_t new_slot() {
  static std::atomic<std::size_t> used = 0;
  const std::size_t slot = used++;
  if (slot >= Choice().values.size()) throw std::logic_error("Choice needs more slots");
  return slot;
}

bool Edges::has(Index t) const {
  if (repeat == Repeat::onwards) return t >= token;
  return repeat == Repeat::multiples ? t > 0 && t % token == 0 : t == token;
}

std::string Edges::text() const {
  if (repeat == Repeat::onwards && token <= 1) return "at every token";
  if (repeat == Repeat::onwards) return fmt::format("at every token from {} on", token);
  if (repeat == Repeat::multiples) return fmt::format("every {} tokens", token);
  return token == 0 ? "at the resume" : fmt::format("at token {}", token);
}

Choice Convention::with(Choice choice, const Option& option) const {
  choice.values[slot] = option.value;
  if (at_edges && !differs(choice)) choice.edges = {};
  return choice;
}

std::string Convention::text(const Choice& choice) const {
  const std::string& text = std::ranges::find(options, choice.values[slot], &Option::value)->text;
  return at_edges ? fmt::format("{} {}", text, choice.edges.text()) : text;
}

Choice own_choice(const Conventions& conventions) {
  Choice choice;
  for (const Convention& convention : conventions)
    choice = convention.with(choice, convention.options[0]);
  return choice;
}

}  // namespace mambacheck::diagnosis
