# What the sanitizers' presets need beyond their flags. Instrumented code is slow to optimise.
foreach(target mambacheck mc_reports unit_tests)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# Clang builds no copy of these for each instruction set, and an fma would be a call.
foreach(target mc_reference mc_diagnosis mc_fuzz)
  target_compile_options(${target} PRIVATE -march=native)
endforeach()

# libFuzzer follows only the readers, since that would slow the arithmetic down.
function(mc_follow target folder)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/${folder}/)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target}
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

if(MAMBACHECK_SANITIZERS MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  mc_follow(mc_core core case.cpp contract.cpp gradients.cpp limits.cpp profile.cpp recipe.cpp
    safetensors.cpp profiles/in_out.cpp profiles/mamba1.cpp profiles/mamba2.cpp profiles/mamba3.cpp
    profiles/mamba3_dense.cpp profiles/mixer.cpp)
  mc_follow(mc_golden golden case_file.cpp manifest.cpp formats/archive.cpp formats/npy.cpp)
  mc_follow(mc_backends backends/worker calls.cpp channel.cpp connection.cpp message.cpp remote.cpp)
  mc_follow(mc_reports reports gate.cpp html.cpp json.cpp markup.cpp report.cpp terminal.cpp)
  mc_follow(mc_fuzz fuzz corpus.cpp)
  add_subdirectory(tests/readers)
endif()
