find_package(rapidcheck REQUIRED)
add_library(mc_fuzz STATIC emulated_adjoint.cpp emulated_backend.cpp emulated_backward.cpp
  emulated_diagonal_scan.cpp emulated_scan.cpp emulation.cpp generators.cpp
  mutants.cpp)
target_link_libraries(mc_fuzz PUBLIC mc_properties rapidcheck)
