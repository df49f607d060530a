#include "cuda/scan.hpp"

#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda {

void run_scan(AnyScan scan, mc_path path, const Pending& pending, Context& context) {
  if (scan.n == 0) return;
  if (pending.kept) return run_deferred_step(scan, pending.writes, context);
  if (present(pending.writes)) scan.initial = fold_pending(scan, pending.writes, context);
  if (path == MC_STEP && try_step(scan, context)) return;
  if (path == MC_PARALLEL && fits_fused(scan, context)) return run_fused(scan, context);
  run_staged(scan, path == MC_PARALLEL, context);
}

}  // namespace mambacheck::impl::cuda
