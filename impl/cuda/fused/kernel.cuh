// The fused 16-bit prefill. One warpgroup turns a chunk while the other mixes the one before.
//
// An Engine supplies the tensor-core instructions:
//   multiply<T, kTransposed>(result, block, tile, k, add)   with the tile's k-th block of columns,
//                                                           or of rows if kTransposed
//   multiply_tiles<T>(result, left, right, k, add)          with both tiles' k-th blocks of columns
//   begin(registers...), commit(), wait(registers...)       around products, which may run apart
//   store_block<kTransposed>(block, tile, row, column)      the inverse of load_block
//   publish()                                               after writing a tile that products read
//   take_registers(), release_registers(), kBlocksPerSm
#pragma once

#include "cuda/fused/mixer.cuh"
#include "cuda/fused/turner.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
__global__ void __launch_bounds__(2 * kGroup, V::Engine::kBlocksPerSm)
    fused_kernel(const __grid_constant__ Job job) {
  extern __shared__ Tile memory[];
  Shared<V>& shared = *reinterpret_cast<Shared<V>*>(memory);
  if (!V::kOutputs) admit_later_work();
  const Work work(job, V::kOutputs ? Pass::outputs : Pass::summaries);
  if (!work.segment.exists) return;
  if (uniform(threadIdx.x / kGroup) == 0) {
    V::Engine::take_registers();
    Mixer<V>(job, work, shared).run_segment();
  } else {
    V::Engine::release_registers();
    Turner<V>(job, work, shared).run_segment();
  }
}

template <class Engine>
Kernel select_kernel(const AnyScan& s, Type operand, Pass pass) {
  const auto branch = [](bool condition, auto next) {
    return condition ? next(std::true_type{}) : next(std::false_type{});
  };
  const auto with_form = [&](auto next) {
    if (is_mamba2(s)) return next(std::integral_constant<Form, Form::mamba2>{});
    return s.split_pairs ? next(std::integral_constant<Form, Form::mimo>{})
                         : next(std::integral_constant<Form, Form::siso>{});
  };
  return branch(operand == Type::f16, [&](auto half) {
    return branch(s.N > kTile, [&](auto wide) {
      return with_form([&](auto form) {
        return branch(pass == Pass::outputs, [&](auto outputs) {
          using T = std::conditional_t<decltype(half)::value, __half, __nv_bfloat16>;
          using V = Variant<Engine, T, decltype(wide)::value ? 2 : 1, decltype(form)::value,
                            decltype(outputs)::value ? Pass::outputs : Pass::summaries>;
          return Kernel{fused_kernel<V>, 2 * kGroup, sizeof(Shared<V>), Engine::kBlocksPerSm};
        });
      });
    });
  });
}

}  // namespace mambacheck::impl::cuda::fused
