#pragma once

#include <type_traits>

// GCC builds one copy for each level, and the loader picks. All copies give the same bits, because
// lanes never mix and every fma is written out.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define MC_FOR_EACH_ISA \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define MC_FOR_EACH_ISA
#endif

namespace mambacheck::reference {

template <class Loop>
MC_FOR_EACH_ISA void with_widest_vectors(Loop loop) {
  loop();
}

// Runs a loop over values of type T with the widest vectors that this CPU has.
template <class T = double, class Loop>
void vectorised(const Loop& loop) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    with_widest_vectors(loop);
  } else {
    loop();
  }
}

}  // namespace mambacheck::reference
