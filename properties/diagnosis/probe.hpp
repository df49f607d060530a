// Measures how far the results of a subject are from those of any choice.
#pragma once

#include <span>

#include "core/contract.hpp"
#include "properties/diagnosis/variants.hpp"

namespace mambacheck::diagnosis {

// A loss is the mean, over the rows (a head of a token), of the logarithm of the squared relative
// error. So rows that fit exactly count for much, whatever happens in the others, and a model
// gains nothing by shrinking its output.
struct Loss {
  double plain;
  // After each row is given the factor that suits it best. Many conventions only scale a row, and
  // this sees past them.
  double of_direction;
};

class Probe {
 public:
  Probe(Subject subject, const Variants& variants, const Contract& contract);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  [[nodiscard]] const Subject& subject() const { return subject_; }

  // Works out, in parallel, those that are not yet known, and returns how many they were.
  Index measure(std::span<const Choice> choices);
  double loss(const Choice& choice);
  // The mean of both losses, which is a better guide while several conventions are still wrong.
  double promise(const Choice& choice);
  // Whether the loss is no more than a correct kernel of that choice could have.
  bool fits(const Choice& choice);
  // The least gain in loss that chance would hardly give.
  [[nodiscard]] double significance() const;

  [[nodiscard]] reference::Fields<double> results(const Choice& choice) const {
    return model_(choice);
  }
  [[nodiscard]] Loss distance(const reference::Fields<double>& a,
                              const reference::Fields<double>& b) const;

 private:
  struct Compared {
    std::string name;
    bool angle;
    Index rows;
    std::vector<Index> row_of;  // each element
  };

  Subject subject_;
  const Variants& variants_;
  Contract contract_;
  Model model_;
  reference::Fields<double> got_;
  std::vector<Compared> compared_;
  std::map<Choice, Loss> losses_;
  std::map<Choice, bool> fits_;
};

// Roughly the microseconds of one sketch of so many tokens of one sequence.
double sketch_cost(const Sizes& sizes, Index tokens);

}  // namespace mambacheck::diagnosis
