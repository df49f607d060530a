find_package(Boost 1.74 REQUIRED CONFIG)
find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)
find_library(GMP_LIBRARY gmp REQUIRED)
add_library(mc_multiprecision INTERFACE)
target_include_directories(mc_multiprecision SYSTEM INTERFACE ${MPFR_INCLUDE_DIR})
target_link_libraries(mc_multiprecision INTERFACE Boost::headers ${MPFR_LIBRARY} ${GMP_LIBRARY})

add_library(mc_reference STATIC
  memory.cpp reference.cpp numbers/matrix.cpp
  rungs/double_double.cpp rungs/f64.cpp rungs/multiprecision.cpp
  budget/expectation.cpp budget/noise.cpp budget/noisy_scan.cpp budget/other_algorithms.cpp
  budget/perturbation.cpp budget/diagonal_worst_case.cpp budget/mixer_bounds.cpp
  budget/noisy_diagonal_scan.cpp budget/read_out_bound.cpp
  budget/running_sums.cpp budget/scan_bounds.cpp budget/structure.cpp budget/worst_case.cpp
  rungs/backward_hardware.cpp rungs/backward_multiprecision.cpp budget/noisy_adjoint.cpp
  budget/noisy_diagonal_adjoint.cpp budget/noisy_sums.cpp)
target_link_libraries(mc_reference PUBLIC mc_core PRIVATE mc_multiprecision)
target_compile_options(mc_reference PRIVATE -fopenmp-simd)
# MPFR does the work there, so more optimisation would only slow the build.
set_source_files_properties(reference.cpp rungs/multiprecision.cpp rungs/backward_multiprecision.cpp
  PROPERTIES COMPILE_OPTIONS -O1)
