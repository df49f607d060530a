find_package(rapidcheck REQUIRED)
add_library(mc_fuzz STATIC emulated_adjoint.cpp emulated_backend.cpp emulated_backward.cpp
  emulated_diagonal_scan.cpp emulated_scan.cpp emulation.cpp generators.cpp
  corpus.cpp fuzzer.cpp kill_matrix.cpp shrinking.cpp usual_criteria.cpp)
file(GLOB mutants CONFIGURE_DEPENDS mutants/*.cpp)
target_sources(mc_fuzz PRIVATE ${mutants})
# Faults are small and many, and none is hot. But the linker may keep mixers.cpp's copies of the
# references' templates, which are.
list(FILTER mutants EXCLUDE REGEX "/mixers\\.cpp$")
set_source_files_properties(${mutants} corpus.cpp PROPERTIES COMPILE_OPTIONS -O1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS corpus.json)
file(READ corpus.json corpus)
file(CONFIGURE OUTPUT corpus.json.inc CONTENT "R\"json(@corpus@)json\"" @ONLY)
target_include_directories(mc_fuzz PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mc_fuzz PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(mc_fuzz PUBLIC mc_properties rapidcheck)
# GCC 12 misreads RapidCheck's Maybe.
set_source_files_properties(fuzzer.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
