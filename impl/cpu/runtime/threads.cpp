#include "cpu/runtime/threads.hpp"

#include <omp.h>

#include <algorithm>
#include <exception>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace mambacheck::impl::cpu {
namespace {

// kKernelMode also rounds to nearest and masks every trap, whatever the caller chose.
#if defined(__x86_64__)
constexpr std::uint64_t kKernelMode = 0x9FC0;
std::uint64_t get_mode() { return _mm_getcsr(); }
void set_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kKernelMode = 1 << 24;
std::uint64_t get_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kKernelMode = 0;
std::uint64_t get_mode() { return 0; }
void set_mode(std::uint64_t /*mode*/) {}
#endif

// In multiply-adds: about a hundred microseconds, and ten. On a busy machine a fork can cost a
// whole time slice, so small calls do not risk one.
constexpr Index kLeastSharedWork = 1 << 22, kLeastWorkPerThread = 1 << 19;

}  // namespace

FlushDenormals::FlushDenormals() : callers_mode_(get_mode()) { set_mode(kKernelMode); }

FlushDenormals::~FlushDenormals() { set_mode(callers_mode_); }

Index threads_for(Index multiply_adds) {
  if (multiply_adds < kLeastSharedWork) return 1;
  return std::min<Index>(multiply_adds / kLeastWorkPerThread, omp_get_max_threads());
}

void share_tasks(Index count, Index threads, const std::function<void(Tasks&)>& worker) {
  Tasks tasks(count);
  const Index team = std::min(threads, count);
  if (team <= 1) return worker(tasks);

  std::exception_ptr failure;
// All threads are woken, as libgomp ends those that a smaller team leaves out, and then has to
// create them again.
#pragma omp parallel
  if (omp_get_thread_num() < team) {
    const FlushDenormals mode;
    try {
      worker(tasks);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace mambacheck::impl::cpu
