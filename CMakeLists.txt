cmake_minimum_required(VERSION 3.25)
project(mambacheck VERSION 0.1.1 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")

set(MAMBACHECK_SANITIZERS "" CACHE STRING "As for Clang's -fsanitize=")
if(MAMBACHECK_SANITIZERS)
  add_compile_options(-fsanitize=${MAMBACHECK_SANITIZERS} -fno-sanitize-recover=all
    -Wno-pass-failed -Wno-unknown-pragmas) # instrumented loops do not vectorise
  add_link_options(-fsanitize=${MAMBACHECK_SANITIZERS})
endif()

include(cmake/Cuda.cmake)
include(cmake/Precompile.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

add_library(mc_abi INTERFACE)
add_library(mambacheck::abi ALIAS mc_abi)
target_include_directories(mc_abi INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(mc_abi SYSTEM INTERFACE
  $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}> $<INSTALL_INTERFACE:include/mambacheck/vendor>)

add_subdirectory(impl)

option(MAMBACHECK_BENCH "Build the benchmarks" OFF)
if(MAMBACHECK_BENCH)
  add_subdirectory(bench)
endif()

option(MAMBACHECK_SUITE "Build the suite; without it, only the kernels" ON)
if(MAMBACHECK_SUITE)
  find_package(fmt REQUIRED)
  find_package(TBB REQUIRED)
  find_package(nlohmann_json REQUIRED)
  foreach(part core reference backends reports properties golden fuzz cli)
    add_subdirectory(${part})
  endforeach()
  set(mc_suite_targets mc_core mc_reference mc_backends mc_reports mc_properties mc_diagnosis
    mc_golden mc_fuzz mambacheck)
  foreach(target IN LISTS mc_suite_targets)
    mc_precompile(${target} <filesystem> <fmt/core.h>)
  endforeach()

  option(MAMBACHECK_TESTS "Build the tests and examples" ON)
  if(MAMBACHECK_TESTS)
    enable_testing()
    add_subdirectory(examples)
    add_subdirectory(tests)
    if(MAMBACHECK_SANITIZERS)
      include(cmake/Sanitizers.cmake)
    endif()
  endif()
endif()

include(cmake/Unity.cmake)
include(cmake/Install.cmake)
