find_package(benchmark REQUIRED)

add_executable(mambacheck_bench_cpu cpu_kernels.cpp workload.cpp)
target_link_libraries(mambacheck_bench_cpu PRIVATE mambacheck::abi mambacheck_cpu benchmark::benchmark)
