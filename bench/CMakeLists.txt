find_package(benchmark REQUIRED)

add_executable(mambacheck_bench_cpu cpu_floors.cpp cpu_kernels.cpp workload.cpp)
set_source_files_properties(cpu_floors.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")
target_link_libraries(mambacheck_bench_cpu PRIVATE mambacheck::abi mambacheck_cpu benchmark::benchmark)
