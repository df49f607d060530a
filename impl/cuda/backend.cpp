// The C ABI: which calls are served, under which contract, and by which kernels.
#include <mambacheck/abi.h>

#include <string>

#include "common/bind.hpp"
#include "cuda/context.hpp"
#include "cuda/layer/layer.hpp"
#include "cuda/layer/selective.hpp"
#include "cuda/mamba1/scan.hpp"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

Type operand_type(mc_precision precision) {
  switch (precision) {
    case MC_F32:
    case MC_TF32:
      return Type::f32;
    case MC_F16:
      return Type::f16;
    case MC_BF16:
      return Type::bf16;
    default:
      throw Refusal(MC_UNSUPPORTED, "the CUDA kernels compute in f32, f16 or bf16");
  }
}

// Angles are formed and summed in f64, except in the fused 16-bit kernel: that takes tanh in f32,
// and sums in units of 2^-32 of a turn.
void declare(mc_contract& contract, Type operand) {
  const bool narrow = operand != Type::f32;
  if (!narrow) contract.operand_roundoff = 0x1p-24;  // tf32 calls are served in f32
  contract.phase_error = 0;
  contract.angle_error = narrow ? 0x1p-21 : 0;
  contract.phase_roundoff = narrow ? 0x1p-32 : 0x1p-40;
  contract.state_roundoff = 0;
  contract.sum_window = 0;
}

mc_status supports(void* /*context*/, const mc_call* call, mc_traits* traits, mc_message* why) {
  return guarded(why, [&] {
    const Type operand = operand_type(call->precision);
    if (call->op == MC_LAYER) {
      bind_pending(*call, bind_any_layer(*call, kDLCUDA).scan);
    } else {
      bind_pending(*call, bind_any_scan(*call, kDLCUDA));
    }
    if (traits != nullptr) declare(traits->contract, operand);
  });
}

mc_status run(void* /*context*/, const mc_call* call, mc_message* why) {
  return guarded(why, [&] {
    Context context(static_cast<cudaStream_t>(call->stream), operand_type(call->precision));
    require_data(*call);
    if (call->op == MC_LAYER) {
      const AnyLayer layer = bind_any_layer(*call, kDLCUDA);
      const Pending pending = bind_pending(*call, layer.scan);
      if (layer.selection.generation != Generation::mamba3) {
        return run_selective_layer(layer, call->path, context);
      }
      run_layer(layer, call->path, pending, context);
    } else {
      const AnyScan scan = bind_any_scan(*call, kDLCUDA);
      const Pending pending = bind_pending(*call, scan);
      if (scan.selection.generation == Generation::mamba1) {
        return mamba1::run_scan(scan, call->path, context);
      }
      run_scan(scan, call->path, pending, context);
    }
  });
}

mc_backend open_backend() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) throw Refusal(MC_UNSUPPORTED, "no NVIDIA driver is installed");
  return {MC_ABI_VERSION, "cuda", {kDLCUDA, current_device().ordinal}, nullptr, supports, run,
          nullptr};
}

}  // namespace
}  // namespace mambacheck::impl::cuda

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  namespace impl = mambacheck::impl;
  const mc_backend* result = nullptr;
  impl::guarded(why, [&] {
    if (host_abi_version < MC_ABI_VERSION) {
      throw impl::Refusal(MC_UNSUPPORTED,
                          "the CUDA kernels need ABI version " + std::to_string(MC_ABI_VERSION));
    }
    static const mc_backend backend = impl::cuda::open_backend();
    result = &backend;
  });
  return result;
}
