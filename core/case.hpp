#pragma once

#include "core/profile.hpp"

namespace mambacheck {

// The tokens of one sequence: a row of the batch, or a member of a packed row.
struct Sequence {
  Index row, begin, end;
  [[nodiscard]] Index length() const { return end - begin; }
};

// One problem: inputs that fit a profile, and the precision in which it is to be computed.
struct Case {
  const Profile* profile;
  Op op;
  Precision precision;
  Sizes sizes;
  double eps;
  Tensors inputs;

  [[nodiscard]] Layout layout() const;
  [[nodiscard]] std::vector<Sequence> sequences() const;

  // The tokens from begin to end of every row, with the same input state. Not for packed rows.
  [[nodiscard]] Case tokens(Index begin, Index end) const;
  // One row of the batch, on its own.
  [[nodiscard]] Case row(Index index) const;
  // One member of a packed row, on its own.
  [[nodiscard]] Case member(Index index) const;
  // Without any gradients.
  [[nodiscard]] Case forward() const;
  // The forward pass, and the backward one if this is such a case. A file holds results of both.
  [[nodiscard]] std::vector<Case> passes() const;
};

inline constexpr Index kMaxElements = Index{1} << 33;  // of one tensor

// Throws an InputError if a size is not positive, or a tensor would be too large.
void validate(const Profile& profile, Op op, const Sizes& sizes);

struct SortedTensors {
  Case problem;
  Tensors results;
  std::vector<std::string> unused;
};

// Sorts tensors into a case's inputs and its results, and checks their types, shapes and the
// inputs' values. An InputError names the tensor and what was expected. The caller sets precision
// and eps. `groups` is G if the user has stated it.
SortedTensors sort_tensors(const Profile& profile, Op op, Tensors tensors, Index groups = 0);

}  // namespace mambacheck
