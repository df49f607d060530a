#include "core/parallel.hpp"

#include <omp.h>

#include <atomic>
#include <exception>

namespace mambacheck {

void parallel_for(Index count, const std::function<void(Index)>& body) {
  if (count == 1 || omp_get_level() > 0) {
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
  std::exception_ptr error;
  std::atomic<bool> failed = false;
#pragma omp parallel for schedule(dynamic)
  for (Index i = 0; i < count; ++i) {
    try {
      if (!failed) body(i);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

int thread_count() { return omp_get_max_threads(); }

}  // namespace mambacheck
