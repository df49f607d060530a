// What is being diagnosed: a case and its results, whole or cut down.
#pragma once

#include "reference/fields.hpp"

namespace mambacheck::diagnosis {

struct Subject {
  Case problem;
  Tensors extras;  // that the profile has no use for, such as a port's A_log
  Tensors results;
  // The results' specs. In an excerpt, a layer's "out" may have only the first of its d channels,
  // and out_proj only the rows that make them.
  Layout layout;
  reference::Fields<double> inputs;  // with the extras that could be parameters

  Subject(Case whole, Tensors other_tensors, Tensors its_results);

  [[nodiscard]] bool has_extra(std::string_view name, const Shape& shape) const;
  [[nodiscard]] Index longest() const;
  // The start of some sequences that are long enough, as the rows of a batch, with "out" alone.
  [[nodiscard]] Subject excerpt(Index sequences, Index tokens) const;
};

}  // namespace mambacheck::diagnosis
