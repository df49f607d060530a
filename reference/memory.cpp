#include "reference/memory.hpp"

namespace mambacheck::reference {
namespace {

double count(const Case& problem, bool results) {
  double total = 0;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() == results) total += static_cast<double>(element_count(spec.shape()));
  }
  return total;
}

}  // namespace

double input_count(const Case& problem) { return count(problem, false); }
double result_count(const Case& problem) { return count(problem, true); }

}  // namespace mambacheck::reference
