// Refuses work that cannot fit in this machine, before the kernel has to kill it.
#pragma once

#include <string_view>

#include "core/case.hpp"

namespace mambacheck::reference {

// Numbers of elements, as doubles so that products of them cannot overflow.
double input_count(const Case& problem);
double result_count(const Case& problem);

// Throws an InputError that names the job.
void require_memory(double bytes, std::string_view job);

}  // namespace mambacheck::reference
