# A project whose GoogleTest program gets a test for each property of its plugin.
cmake_minimum_required(VERSION 3.20)
project(my_kernels LANGUAGES C CXX)

find_package(GTest REQUIRED)
find_package(mambacheck REQUIRED)
add_library(my_plugin MODULE ../plugin/plugin.c)
target_link_libraries(my_plugin PRIVATE mambacheck::abi m)

add_executable(my_tests)  # with the project's own tests, if it has any
target_link_libraries(my_tests PRIVATE GTest::gtest_main)

mambacheck_add_gtests(my_tests my_plugin --profile mamba2 --precision f32)
