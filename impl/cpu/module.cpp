// The C ABI of one instruction set's module.
#include <mambacheck/abi.h>

#include "common/bind.hpp"
#include "common/selective.hpp"
#include "cpu/backward/backward.hpp"
#include "cpu/layer/layer.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {
namespace {

mc_status supports(void* /*context*/, const mc_call* call, mc_traits* traits, mc_message* why) {
  return guarded(why, [&] {
    if (is_backward(*call)) {
      bind_backward(*call, kDLCPU);
    } else if (call->op == MC_SCAN) {
      bind_any_scan(*call, kDLCPU);
    } else {
      bind_any_layer(*call, kDLCPU);
    }
    const bool f64 = call->precision == MC_F64;
    mc_contract& contract = traits->contract;
    contract.operand_roundoff = f64 ? 0x1p-53 : 0x1p-24;
    contract.phase_error = 0;
    contract.angle_error = 0;
    contract.phase_roundoff = f64 ? 0x1p-53 : 0x1p-40;
    contract.state_roundoff = 0;
    contract.sum_window = 0;
  });
}

template <class Real>
void compute(const mc_call& call) {
  if (call.op == MC_SCAN) {
    const AnyScan scan = bind_any_scan(call, kDLCPU);
    run_scan<Real>({scan, call.path, !scan.dense}, sequences_of(scan));
  } else {
    run_layer<Real>(bind_any_layer(call, kDLCPU), call.path);
  }
}

mc_status run(void* /*context*/, const mc_call* call, mc_message* why) {
  return guarded(why, [&] {
    require_data(*call);
    const FlushDenormals mode;
    (call->precision == MC_F64 ? compute<double> : compute<float>)(*call);
  });
}

mc_status backward(void* /*context*/, const mc_call* call, mc_message* why) {
  return guarded(why, [&] {
    require_data(*call);
    const FlushDenormals mode;
    (call->precision == MC_F64 ? run_backward<double>
                               : run_backward<float>)(bind_backward(*call, kDLCPU));
  });
}

constexpr mc_backend kBackend = {
    MC_ABI_VERSION, "cpu (" MC_CPU_ISA ")", {kDLCPU, 0}, nullptr, supports, run, backward};

}  // namespace
}  // namespace mambacheck::impl::cpu

const mc_backend* mambacheck_backend(uint32_t /*host_abi_version*/, mc_message* /*why*/) {
  return &mambacheck::impl::cpu::kBackend;
}
