// What a profile gives the diagnosis: its conventions, and a model that follows any choice of them.
// The references have no such switches. With the profile's own choice, a test holds the model to
// the reference.
#pragma once

#include <functional>

#include "properties/diagnosis/conventions.hpp"
#include "properties/diagnosis/subject.hpp"
#include "reference/arithmetic.hpp"

namespace mambacheck::diagnosis {

struct Engine {
  // A model marks its rounding points as its reference does, so that a match has a budget.
  reference::Arithmetic<double>& arithmetic;
  // The search wants "out" alone, exactly, and thousands of times.
  bool sketch = false;
};

// Gives "out", and unless it is a sketch, the final states. With an exact arithmetic, it may be
// called from several threads at once.
using Model = std::function<reference::Fields<double>(const Choice&)>;

struct Variants {
  Conventions (*conventions)(const Subject& subject);
  // Does once the work that no convention changes, such as the input projection. The subject and
  // the arithmetic outlive the model.
  Model (*bind)(const Subject& subject, Engine engine);
};

// Null if none are known.
const Variants* variants_of(const Profile& profile);

// The references' own arithmetic, in f64.
reference::Arithmetic<double>& exact_arithmetic();

}  // namespace mambacheck::diagnosis
