find_package(CLI11 REQUIRED)
add_executable(mambacheck bench.cpp check.cpp describe.cpp flags.cpp fuzz.cpp golden.cpp
  implementations.cpp main.cpp mutants.cpp report.cpp report_files.cpp reporter.cpp run.cpp shards.cpp
  verify.cpp)
target_link_libraries(mambacheck PRIVATE mc_diagnosis mc_fuzz mc_golden CLI11::CLI11)
target_compile_definitions(mambacheck PRIVATE MAMBACHECK_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(mambacheck PRIVATE -O1)
# The built-in kernels are plugins, which it loads from ../lib. The worker is there too.
add_dependencies(mambacheck mambacheck_cpu mambacheck-worker)
if(MAMBACHECK_CUDA)
  add_dependencies(mambacheck mambacheck_cuda)
endif()
