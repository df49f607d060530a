# find_package(mambacheck) gives:
#   mambacheck::abi          the header
#   mambacheck::cpu          our kernels, and mambacheck::cuda if they were built
#   mambacheck::mambacheck   the command
#   mambacheck_add_tests(), mambacheck_add_gtests()
include("${CMAKE_CURRENT_LIST_DIR}/mambacheckTargets.cmake")

# mambacheck_add_tests(<target> [<flag of `mambacheck check`>...])
#
# Adds a test <target>.<property> for each property. One that the plugin declines is skipped, except
# for `reference`: if that cannot be judged, nothing is being checked, and it fails.
function(mambacheck_add_tests target)
  get_target_property(command mambacheck::mambacheck LOCATION)
  execute_process(COMMAND "${command}" properties
    OUTPUT_VARIABLE names COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" names "${names}")
  if(ARGN MATCHES "--property")
    message(FATAL_ERROR "mambacheck_add_tests: choose properties with ctest -R, not --property")
  endif()
  foreach(name IN LISTS names)
    add_test(NAME ${target}.${name}
      COMMAND mambacheck::mambacheck check $<TARGET_FILE:${target}> --property ${name} ${ARGN})
    set_tests_properties(${target}.${name} PROPERTIES LABELS mambacheck)
    if(NOT name STREQUAL "reference")
      set_tests_properties(${target}.${name} PROPERTIES
        SKIP_RETURN_CODE 3 SKIP_REGULAR_EXPRESSION "no case matches these flags")
    endif()
  endforeach()
endfunction()

# mambacheck_add_gtests(<GoogleTest program> <target> [<flag of `mambacheck check`>...])
#
# Adds the same tests to the program, through mambacheck/gtest.hpp.
function(mambacheck_add_gtests program target)
  if(ARGN MATCHES "--property")
    message(FATAL_ERROR "mambacheck_add_gtests: choose properties with --gtest_filter, not --property")
  endif()
  string(MAKE_C_IDENTIFIER ${target} suite)
  set(arguments "$<TARGET_FILE:${target}>" ${ARGN})
  list(JOIN arguments ")mc\", R\"mc(" arguments)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/mambacheck/${program}_${suite}_$<CONFIG>.cpp")
  file(GENERATE OUTPUT "${source}" CONTENT
"#define MAMBACHECK_COMMAND \"$<TARGET_FILE:mambacheck::mambacheck>\"
#include <mambacheck/gtest.hpp>
MAMBACHECK_TESTS(${suite}, R\"mc(${arguments})mc\");
")
  target_sources(${program} PRIVATE "${source}")
  target_include_directories(${program} PRIVATE
    $<TARGET_PROPERTY:mambacheck::abi,INTERFACE_INCLUDE_DIRECTORIES>)
  add_dependencies(${program} ${target})
endfunction()
