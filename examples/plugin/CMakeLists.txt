# A project of its own, which uses an installed mambacheck.
cmake_minimum_required(VERSION 3.19)
project(my_kernels LANGUAGES C)
enable_testing()

find_package(mambacheck REQUIRED)
add_library(my_plugin MODULE plugin.c)
target_link_libraries(my_plugin PRIVATE mambacheck::abi m)

mambacheck_add_tests(my_plugin --profile mamba2 --precision f32)
