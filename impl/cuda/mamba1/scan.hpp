// Mamba-1's scan, in which every entry of the state has its own decay.
#pragma once

#include <mambacheck/abi.h>

#include "common/selective.hpp"
#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda::mamba1 {

void run_scan(const AnyScan& scan, mc_path path, Context& context);

inline bool has_usual_operands(const Scan& s, const Context& context) {
  return all_of_type(context.operand, {&s.x, &s.dt, &s.z, &s.B, &s.C, &s.out});
}

// One token, with any types and strides.
void run_step(const AnyScan& scan, Context& context);

// The entries of a channel's state that one prefill can hold.
constexpr int kEntries = 16;

// The outputs of a state with more entries are summed over several prefills.
struct PartialSums {
  View sums;             // [b,T,H] in f32, and ordered like `out`
  bool read = false;     // whether an earlier prefill has left its own there
  bool written = false;  // in place of `out`
};

// N is at most kEntries, and the operands are the usual ones or all f32. If `may_cut`, long
// sequences are worked on in several places at once.
void run_prefill(const AnyScan& scan, const PartialSums& partial, bool may_cut, Context& context);

}  // namespace mambacheck::impl::cuda::mamba1
