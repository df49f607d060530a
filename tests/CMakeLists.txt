find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(unit_tests
  unit/support.cpp unit/core_test.cpp unit/diagnosis_test.cpp unit/judge_test.cpp unit/kernels_test.cpp unit/numbers_test.cpp
  unit/gradients_test.cpp unit/properties_test.cpp unit/reference_test.cpp)
target_link_libraries(unit_tests PRIVATE mc_diagnosis mc_fuzz mc_golden mc_multiprecision GTest::gtest_main
  OpenMP::OpenMP_CXX)
target_compile_options(unit_tests PRIVATE -O1)
mc_precompile(unit_tests <gtest/gtest.h>)
add_dependencies(unit_tests mambacheck)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_library(quirky_plugin MODULE plugins/quirky_plugin.cpp)
target_link_libraries(quirky_plugin PRIVATE mambacheck::abi ${CMAKE_DL_LIBS})
target_compile_definitions(quirky_plugin PRIVATE
  WRAPPED_PLUGIN="$<TARGET_FILE:dense_plugin>")
add_dependencies(quirky_plugin dense_plugin)

add_library(unruly_plugin MODULE plugins/unruly_plugin.c)
target_include_directories(unruly_plugin PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(unruly_plugin PRIVATE mambacheck::abi m)

add_library(careless_plugin MODULE plugins/careless_plugin.cpp)
target_link_libraries(careless_plugin PRIVATE mambacheck::abi ${CMAKE_DL_LIBS})
