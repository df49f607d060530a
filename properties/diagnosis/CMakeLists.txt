add_library(mc_diagnosis STATIC
  conventions.cpp diagnose.cpp onset.cpp paths.cpp probe.cpp search.cpp subject.cpp variants.cpp
  variants/pieces.cpp variants/solve.cpp
  variants/mamba3/conventions.cpp variants/mamba3/model.cpp variants/mamba3/operands.cpp
  variants/mamba3/scan.cpp
  variants/mixer/conventions.cpp variants/mixer/model.cpp variants/mixer/stages.cpp)
target_link_libraries(mc_diagnosis PUBLIC mc_properties)
target_compile_options(mc_diagnosis PRIVATE -fopenmp-simd)
# The models do the work, so more optimisation of the rest would only slow the build.
set_source_files_properties(diagnose.cpp onset.cpp paths.cpp search.cpp subject.cpp
  variants/mamba3/conventions.cpp variants/mixer/conventions.cpp PROPERTIES COMPILE_OPTIONS -O1)
