// One token, which reads and writes the state once.
#include "cuda/scan.hpp"
#include "cuda/step/state_tile.cuh"

namespace mambacheck::impl::cuda {
namespace step {
namespace {

template <class T, int kRanks>
__global__ void __launch_bounds__(kThreads, kRanks == 1 ? 6 : 5)
    step_kernel(const __grid_constant__ Scan s) {
  extern __shared__ float4 memory[];
  const Head<T, kRanks> head(s, memory);
  head.start_copies();
  head.prepare();
  StateTile<T, kRanks>::for_each(head, head.token.decay, [&](auto& tile) {
    tile.add_taps(head.token.taps.previous);
    tile.read_out();
    tile.put_back();
  });
  __syncthreads();
  head.store_state();
  head.finish([](int) { return 0.f; });
}

struct Kernel {
  void (*function)(Scan);
  Size shared_bytes;
};

Kernel kernel_for(const Scan& s, Type operand) {
  return with_type(operand, [&]<class T>(T) {
    return s.R == 1 ? Kernel{step_kernel<T, 1>, Head<T, 1>::bytes(s)}
                    : Kernel{step_kernel<T, kMostRanks>, Head<T, kMostRanks>::bytes(s)};
  });
}

}  // namespace

bool has_usual_form(const Scan& s, Type operand) {
  const int run = 16 / bytes_of(operand);
  const auto compact = [&](const View& h) {
    return !present(h) || (has_runs(h, Type::f32, 3, 4) && (s.P == 1 || h.stride[2] == s.N));
  };
  return !s.dense && s.R <= kMostRanks && s.N <= kColumns && s.N % run == 0 &&
         has_runs(s.B, operand, 4, run) && has_runs(s.C, operand, 4, run) &&
         has_runs(s.B_bias, Type::f32, 2, 4) && has_runs(s.C_bias, Type::f32, 2, 4) &&
         absent_or_has_runs(s.initial.k, Type::f32, 3, 4) && compact(s.initial.h) &&
         compact(s.final.h) && all_of_type(operand, {&s.x, &s.z, &s.lam, &s.angle, &s.initial.v}) &&
         all_of_type(Type::f32, {&s.dt, &s.adt, &s.D, &s.mimo_x, &s.mimo_z, &s.mimo_out, &s.norm});
}

}  // namespace step

bool fits_step(const Scan& s, const Context& context) {
  return step::has_usual_form(s, context.operand) &&
         step::kernel_for(s, context.operand).shared_bytes <= context.device.shared_bytes;
}

void run_step(const Scan& s, Context& context) {
  const step::Kernel kernel = step::kernel_for(s, context.operand);
  launch(kernel.function, {s.n * s.H, step::kThreads, kernel.shared_bytes}, context, s);
}

}  // namespace mambacheck::impl::cuda
