// What a correct implementation returns for a case, and how far off it may be.
#pragma once

#include "reference/budget/structure.hpp"
#include "reference/reference.hpp"

namespace mambacheck::reference {

inline constexpr double kSigmas = 8;

struct ExpectedTensor {
  TensorSpec spec;
  std::vector<DoubleDouble> truth;
  // Neither includes the rounding to the type in which a result is stored. Either may be empty.
  std::vector<double> bound;  // the worst case; scans only
  std::vector<double> sigma;  // the likely error
  double gain_sigma = 0;
};

struct Expectation {
  Contract contract;
  Structure structure;
  std::vector<ExpectedTensor> tensors;  // "out" first

  [[nodiscard]] const ExpectedTensor& out() const { return tensors.front(); }
};

// The worst-case bound alone is some thirty times cheaper, and as sharp on impulses.
enum class Budgets : std::uint8_t { all, bound_only };

Expectation expect(const Case& problem, const Contract& contract, Truth truth, Budgets budgets);
Expectation expect(const Case& problem, const Contract& contract, Method method);

// The limits on each element of a result that is stored in a given type.
class Limits {
 public:
  Limits(const ExpectedTensor& expected, const Contract& contract, DType stored);

  [[nodiscard]] double bound(Index i) const;  // infinite if there is none
  [[nodiscard]] double sigma(Index i) const;  // likewise
  [[nodiscard]] double allowed(Index i) const;
  // The size of the element; an angle's is that of a whole turn.
  [[nodiscard]] double magnitude(Index i) const;
  // value - truth; for an angle, the shorter way round.
  [[nodiscard]] double error(Index i, double value) const;
  // What is left of an error, less the loss of size that truncated operands explain.
  [[nodiscard]] double beyond_truncation(Index i, double error) const;

  [[nodiscard]] double truncation() const { return truncation_; }  // that loss, relative
  [[nodiscard]] double roundoff() const { return roundoff_; }
  [[nodiscard]] double underflow() const { return underflow_; }

 private:
  const ExpectedTensor& expected_;
  bool angle_;
  double roundoff_, underflow_, truncation_;
};

}  // namespace mambacheck::reference
