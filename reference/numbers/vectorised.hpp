#pragma once

#include <type_traits>

namespace mambacheck::reference {

// One copy of a loop for each level of x86. All give the same bits, because lanes never mix and
// every fma is written out. They are static, or the linker might keep a less optimised file's copy.
#if defined(__x86_64__) && !defined(__clang__)
template <class Loop>
[[gnu::flatten, gnu::target("arch=x86-64-v4")]] static void with_avx512(Loop loop) {
  loop();
}

template <class Loop>
[[gnu::flatten, gnu::target("arch=x86-64-v3")]] static void with_avx2(Loop loop) {
  loop();
}

// Here each fma is a call, so optimising for speed would only slow the build.
template <class Loop>
[[gnu::cold, gnu::noinline]] static void with_sse2(Loop loop) {
  loop();
}

template <class Loop>
static void with_widest_vectors(const Loop& loop) {
  if (__builtin_cpu_supports("x86-64-v4")) return with_avx512(loop);
  if (__builtin_cpu_supports("x86-64-v3")) return with_avx2(loop);
  with_sse2(loop);
}
#else
template <class Loop>
void with_widest_vectors(Loop loop) {
  loop();
}
#endif

// Runs a loop over values of type T with the widest vectors that this CPU has.
template <class T = double, class Loop>
static void vectorised(const Loop& loop) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    with_widest_vectors(loop);
  } else {
    loop();
  }
}

}  // namespace mambacheck::reference
