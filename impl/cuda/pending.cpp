#include "cuda/pending.hpp"

#include "common/arguments.hpp"
#include "common/bind.hpp"
#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr const char* kInput = "Input_Pending_State";
constexpr const char* kOutput = "Final_Pending_State";

void require(bool condition, const char* reason) {
  if (!condition) throw Refusal(MC_INVALID, reason);
}

}  // namespace

Pending bind_pending(const mc_call& call, const Scan& s) {
  const Arguments in(call.inputs, call.input_count, kDLCUDA);
  const Arguments out(call.outputs, call.output_count, kDLCUDA);
  if (!in.has(kInput) && !out.has(kOutput)) return {};
  require(!s.dense && s.R == 1 && in.has("Input_SSM_State"),
          "pending writes need a turned state of rank 1 to lie beside");
  require(s.N % 8 == 0 && s.P % 8 == 0, "pending writes need N and P to be multiples of 8");
  const Axes axes = {{s.n, 0}, {s.H, 1}, {kPendingRows, 2}, {s.N + s.P, 3}};
  const View writes = in.required(kInput, axes);
  require(has_runs(writes, Type::f32, 3, 4) && writes.stride[2] == s.N + s.P &&
              (s.H == 1 || writes.stride[1] == kPendingRows * (s.N + s.P)),
          "tensor 'Input_Pending_State' must be f32, compact and aligned to 16 bytes");
  if (!out.has(kOutput)) return {writes, false};
  require(call.path == MC_STEP, "only a step keeps writes pending");
  require(same_memory(out.required(kOutput, axes), writes) && same_memory(s.final.h, s.initial.h),
          "a step that keeps writes pending updates them and the SSM state in place");
  return {writes, true};
}

}  // namespace mambacheck::impl::cuda
