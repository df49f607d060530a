add_library(mambacheck_cuda SHARED
  backend.cpp context.cpp pending.cpp scan.cpp final_taps.cu
  fused/link.cu fused/plan.cu
  layer/convolution.cu layer/elementwise.cu layer/grouped_norm.cu layer/layer.cpp layer/matmul.cpp
  layer/selective.cpp
  mamba1/prefill.cu mamba1/scan.cpp mamba1/step.cu
  staged/chunked.cu staged/recurrent.cu staged/staged.cu
  step/fold.cu step/job.cpp step/step.cu)
target_link_libraries(mambacheck_cuda PRIVATE mc_impl_common CUDA::cudart_static CUDA::cublasLt)
target_link_options(mambacheck_cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)

# Each engine of the fused kernel is built for its own architecture. Later GPUs compile sm_80's PTX.
function(add_engine name architecture)
  add_library(mc_cuda_${name} OBJECT fused/${name}.cu)
  set_target_properties(mc_cuda_${name} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(mc_cuda_${name} PRIVATE --generate-code=${architecture})
  target_link_libraries(mc_cuda_${name} PRIVATE mc_impl_common)
  target_link_libraries(mambacheck_cuda PRIVATE mc_cuda_${name})
endfunction()
add_engine(warp_engine "arch=compute_80,code=[sm_80,compute_80]")
add_engine(warpgroup_engine "arch=compute_90a,code=sm_90a")
