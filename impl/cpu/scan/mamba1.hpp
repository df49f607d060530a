#pragma once

#include <span>

#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// Each entry of a Mamba-1 state has a decay of its own, so no matrix form saves any work, and the
// exponentials set the time. Every path runs the recurrence, with a channel in each lane.
template <class Real>
void run_mamba1_scan(const ScanCall& scan, std::span<const Segment> segments);

}  // namespace mambacheck::impl::cpu
