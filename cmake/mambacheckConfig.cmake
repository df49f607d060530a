# find_package(mambacheck) gives:
#   mambacheck::abi          the header
#   mambacheck::cpu          our kernels, and mambacheck::cuda if they were built
#   mambacheck::mambacheck   the command
#   mambacheck_add_tests()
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
