#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {

void run_scan(const Scan& scan, mc_path path, Context& context) {
  if (scan.n == 0) return;
  if (path == MC_STEP && fits_step(scan, context)) {
    run_step(scan, context);
  } else if (path == MC_PARALLEL && fits_fused(scan, context)) {
    run_fused(scan, context);
  } else {
    run_staged(scan, path == MC_PARALLEL, context);
  }
}

}  // namespace mambacheck::impl::cuda
