// The scan, for every profile and path.
#pragma once

#include <mambacheck/abi.h>

#include <span>
#include <vector>

#include "common/selective.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

struct ScanCall : AnyScan {
  [[nodiscard]] bool is_mamba3() const { return selection.generation == Generation::mamba3; }

  mc_path path;
  bool lam_is_logit;  // a dense layer's is, as 1 - lam would cancel
};

// One sequence's part of a State.
struct StateRef {
  const State* tensors;
  Index index;
  const View* conv = nullptr;  // in a layer: the last inputs of its convolution
};

// Consecutive tokens of one sequence, and the states before and after them. It may be empty.
struct Segment {
  Index batch, begin, length;
  StateRef initial, final;
};

// One segment for each sequence. Throws a Refusal if cu_seqlens does not divide the row.
std::vector<Segment> sequences_of(const Scan& scan);

template <class Real>
void run_scan(const ScanCall& scan, std::span<const Segment> segments);

}  // namespace mambacheck::impl::cpu
