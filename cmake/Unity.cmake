# Most of a short file's time goes to the headers and templates that it shares with its neighbours.
# So a target's files of one folder, language and set of options can be compiled as one unit. Their
# local names must then differ. CMake's own unity builds leave out CUDA, and files with options.
option(MAMBACHECK_UNITY "Compile each folder as one unit: faster from clean, slower after an edit" OFF)

# These are long, or use the same local names by design.
set(mc_kept_apart "/(reference/rungs|core/profiles)/")

function(mc_unite target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(directory ${target} SOURCE_DIR)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    get_property(options SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    get_property(definitions SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_DEFINITIONS)
    if(definitions OR NOT source MATCHES "\\.(cpp|cu)$" OR "/${relative}" MATCHES ${mc_kept_apart})
      list(APPEND result ${source})
      continue()
    endif()
    cmake_path(GET relative PARENT_PATH folder)
    cmake_path(GET source EXTENSION extension)
    string(MAKE_C_IDENTIFIER "${folder}${options}" unit)
    string(APPEND unit .unity${extension})
    list(APPEND units ${unit})
    list(APPEND ${unit}_sources ${source})
    set(${unit}_options ${options})
  endforeach()

  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    set(path ${PROJECT_BINARY_DIR}/unity/${target}/${unit})
    list(JOIN ${unit}_sources "\"\n#include \"" includes)
    file(CONFIGURE OUTPUT ${path} CONTENT "#include \"@includes@\"\n" @ONLY)
    # GCC takes an included file for a header, where a member of a local type would be a mistake.
    set_property(SOURCE ${path} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${${unit}_options}
      $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
    list(APPEND result ${path})
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${result})
endfunction()

if(MAMBACHECK_UNITY)
  foreach(target mambacheck_cpu_portable mambacheck_cpu_avx2 mambacheck_cpu_avx512 mambacheck_cuda
                 ${mc_suite_targets} unit_tests)
    if(TARGET ${target})
      mc_unite(${target})
      set_property(TARGET ${target} PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endif()
