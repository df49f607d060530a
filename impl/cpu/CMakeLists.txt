# The kernels are built once for each instruction set, as modules that share no symbol: linked
# together, their inline functions would merge, and wide code could run on a narrow CPU.
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# Exports mambacheck_backend() alone. It stays loaded, as OpenMP's idle threads outlive a call.
function(mc_cpu_plugin target)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_libraries(${target} PRIVATE mc_impl_common)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
endfunction()

add_library(mambacheck_cpu SHARED dispatch.cpp)
mc_cpu_plugin(mambacheck_cpu)
target_link_libraries(mambacheck_cpu PRIVATE ${CMAKE_DL_LIBS})

set(MAMBACHECK_ONLY_ISA "" CACHE STRING "Build the CPU kernels for this instruction set alone")

# The arguments after vector_bytes are the compiler's flags.
function(mc_cpu_module isa vector_bytes)
  if(MAMBACHECK_ONLY_ISA AND NOT isa STREQUAL MAMBACHECK_ONLY_ISA)
    return()
  endif()
  set(target mambacheck_cpu_${isa})
  add_library(${target} MODULE
    module.cpp
    backward/backward.cpp backward/form.cpp backward/keys.cpp backward/states.cpp
    backward/steps.cpp backward/values.cpp
    layer/convolution.cpp layer/layer.cpp layer/linear.cpp layer/mamba3.cpp layer/selective.cpp
    numeric/dots.cpp numeric/gemm.cpp numeric/sweep.cpp numeric/tiles.cpp numeric/transpose.cpp
    runtime/threads.cpp runtime/transfer.cpp
    scan/chunk.cpp scan/head.cpp scan/mamba1.cpp scan/mamba2_step.cpp scan/parallel.cpp
    scan/phase.cpp scan/recurrent.cpp scan/scan.cpp scan/state.cpp scan/step.cpp)
  mc_cpu_plugin(${target})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE MC_CPU_ISA="${isa}" MC_VECTOR_BYTES=${vector_bytes})
  # These let loops with selects vectorise. None of them reorders a sum or assumes away a NaN.
  target_compile_options(${target} PRIVATE
    -fno-trapping-math -fno-math-errno -ffp-contract=fast ${ARGN})
  mc_precompile(${target} numeric/simd.hpp)
  add_dependencies(mambacheck_cpu ${target})
endfunction()

mc_cpu_module(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  mc_cpu_module(avx2 32 -march=x86-64-v3 -mtune=skylake)
  # GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
  mc_cpu_module(avx512 64 -march=x86-64-v4 -mtune=icelake-server -mprefer-vector-width=512
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
endif()
