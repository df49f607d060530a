#pragma once

namespace mambacheck::bench {

// Adds the benchmarks floor/...: what one core can do at best, in its widest vectors.
void register_floors();

}  // namespace mambacheck::bench
