// The scan, and the families of kernels that share its work.
#pragma once

#include <mambacheck/abi.h>

#include "common/selective.hpp"
#include "cuda/context.hpp"
#include "cuda/pending.hpp"

namespace mambacheck::impl::cuda {

void run_scan(AnyScan scan, mc_path path, const Pending& pending, Context& context);

// One token, in one kernel that reads and writes the state once.
// Returns false, and does nothing, if the sizes, types or strides are unusual.
bool try_step(const AnyScan& scan, Context& context);

// The same, but it rewrites the state only when the pending writes are full.
void run_deferred_step(const AnyScan& scan, const View& writes, Context& context);

// The incoming state with the pending writes folded in, in scratch memory.
State fold_pending(const Scan& scan, const View& writes, Context& context);

// A 16-bit prefill of the usual shapes, with the state and every intermediate on chip.
bool fits_fused(const AnyScan& scan, const Context& context);
void run_fused(const AnyScan& scan, Context& context);

// Any scan, in stages that meet in scratch memory.
void run_staged(const AnyScan& scan, bool chunked, Context& context);

// Writes the final angle, K and V states. `turns` [n,H,S] is the phase at each sequence's end.
void store_final_taps(const Scan& scan, const double* turns, Context& context);

}  // namespace mambacheck::impl::cuda
