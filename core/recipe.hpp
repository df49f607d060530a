#pragma once

#include <cstdint>
#include <string>

#include "core/profile.hpp"

namespace mambacheck {

// All that is needed to make a case's tensors, bit for bit, on any platform.
struct Recipe {
  const Profile* profile;
  Op op;
  Path path;  // how the case is run; the tensors do not depend on it
  Precision precision;
  Sizes sizes;
  std::string regime;
  std::uint64_t seed;
  std::string calls = {};  // how `reference` cuts it into calls and lays it out, if not as one
};

// Such as "mamba3/scan/parallel/bf16/b2,T130,H4,G2,N16,P8,R1,S4,gate,skip/typical/7".
std::string id(const Recipe& recipe);
Recipe parse_recipe(std::string_view id);

// The fifth part of an id. Parsing changes only what the text names.
std::string to_string(const Sizes& sizes);
Sizes parse_sizes(std::string_view text, Sizes sizes = {});

}  // namespace mambacheck
