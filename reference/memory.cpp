#include "reference/memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/error.hpp"

namespace mambacheck::reference {
namespace {

// A container may be allowed less than the machine has.
double memory_bytes() {
  const double machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  double allowed = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> allowed ? std::min(machine, allowed)
                                                               : machine;
}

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
  static const double installed = memory_bytes();
  if (bytes > installed) {
    throw InputError(
        "{} needs about {:.0f} GB of memory, and this machine has {:.0f} GB; use fewer rows, heads "
        "or tokens",
        job, bytes / 1e9, installed / 1e9);
  }
}

}  // namespace mambacheck::reference
