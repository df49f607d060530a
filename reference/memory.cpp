#include "reference/memory.hpp"

#include <unistd.h>

#include "core/error.hpp"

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

void require_memory(double bytes, std::string_view job) {
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes > installed) {
    throw InputError(
        "{} needs about {:.0f} GB of memory, and this machine has {:.0f} GB; use fewer rows, heads "
        "or tokens",
        job, bytes / 1e9, installed / 1e9);
  }
}

}  // namespace mambacheck::reference
