#include "core/parallel.hpp"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/text.hpp"

namespace mambacheck {
namespace {

thread_local bool inside_a_loop = false;

class InsideALoop {
 public:
  InsideALoop() : before_(std::exchange(inside_a_loop, true)) {}
  ~InsideALoop() { inside_a_loop = before_; }
  InsideALoop(const InsideALoop&) = delete;
  InsideALoop& operator=(const InsideALoop&) = delete;

 private:
  bool before_;
};

}  // namespace

// TBB, since OpenMP's barriers wait for every thread, which is slow on a busy CI machine.
void parallel_for(Index count, const std::function<void(Index)>& body) {
  if (count == 1 || inside_a_loop) {
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
  static tbb::task_arena arena(thread_count());
  arena.execute([&] {
    tbb::parallel_for(
        Index{0}, count,
        [&](Index i) {
          const InsideALoop inside;
          body(i);
        },
        tbb::simple_partitioner());
  });
}

// One variable limits the suite and the CPU kernels alike.
int thread_count() {
  const char* wanted = std::getenv("OMP_NUM_THREADS");
  const int cores = tbb::info::default_concurrency();
  return std::clamp(parse_number<int>(wanted != nullptr ? wanted : "").value_or(cores), 1, cores);
}

}  // namespace mambacheck
