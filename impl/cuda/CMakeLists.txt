add_library(mambacheck_cuda SHARED
  backend.cpp context.cpp scan.cpp final_taps.cu step.cu
  layer/elementwise.cu layer/layer.cpp layer/matmul.cpp
  staged/chunked.cu staged/recurrent.cu staged/staged.cu staged/turn_keys.cu)
target_link_libraries(mambacheck_cuda PRIVATE mc_impl_common CUDA::cudart_static CUDA::cublasLt)
target_link_options(mambacheck_cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
