#include "core/parallel.hpp"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/text.hpp"

#ifdef MC_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace mambacheck {
namespace {

thread_local bool inside_a_loop = false;

// ThreadSanitizer cannot see into TBB, so it is told what a loop orders: the caller before each
// iteration, and each iteration before the caller.
struct Edge {
#ifdef MC_THREAD_SANITIZER
  void leave() { __tsan_release(this); }
  void arrive() { __tsan_acquire(this); }
#else
  void leave() {}
  void arrive() {}
#endif
};

class Loop {
 public:
  Loop() { start_.leave(); }
  ~Loop() { end_.arrive(); }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  class Iteration {
   public:
    explicit Iteration(Loop& loop) : loop_(loop), before_(std::exchange(inside_a_loop, true)) {
      loop_.start_.arrive();
    }
    ~Iteration() {
      inside_a_loop = before_;
      loop_.end_.leave();
    }
    Iteration(const Iteration&) = delete;
    Iteration& operator=(const Iteration&) = delete;

   private:
    Loop& loop_;
    bool before_;
  };

 private:
  Edge start_, end_;
};

}  // namespace

// TBB, since OpenMP's barriers wait for every thread, which is slow on a busy CI machine.
void parallel_for(Index count, const std::function<void(Index)>& body) {
  if (count == 1 || inside_a_loop) {
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
  static tbb::task_arena arena(thread_count());
  Loop loop;
  arena.execute([&] {
    tbb::parallel_for(
        Index{0}, count,
        [&](Index i) {
          const Loop::Iteration iteration(loop);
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
