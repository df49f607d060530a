# What the sanitizers' presets need beyond their flags. Instrumented code is slow to optimise.
foreach(target mambacheck mc_reports)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# The references' arithmetic works on vectors, not pointers. These checks of pointers would stop its
# small functions from being inlined, and without the instruction an fma is a call.
foreach(target mc_reference mc_properties mc_diagnosis mc_fuzz unit_tests)
  target_compile_options(${target} PRIVATE
    -march=native -fno-sanitize=null,alignment,vptr,object-size,pointer-overflow)
endforeach()

# TBB's templates are left out, like its library.
if(MAMBACHECK_SANITIZERS STREQUAL thread)
  set_source_files_properties(core/parallel.cpp TARGET_DIRECTORY mc_core PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=thread;-DMC_THREAD_SANITIZER" SKIP_PRECOMPILE_HEADERS ON)
endif()

# libFuzzer follows only the readers, since that would slow the arithmetic down.
function(mc_follow target folder)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/${folder}/)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target}
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

if(MAMBACHECK_SANITIZERS MATCHES address)
  mc_follow(mc_core core case.cpp contract.cpp gradients.cpp limits.cpp profile.cpp recipe.cpp
    safetensors.cpp profiles/in_out.cpp profiles/mamba1.cpp profiles/mamba2.cpp profiles/mamba3.cpp
    profiles/mamba3_dense.cpp profiles/mixer.cpp)
  mc_follow(mc_golden golden case_file.cpp manifest.cpp formats/archive.cpp formats/npy.cpp)
  mc_follow(mc_backends backends/worker calls.cpp channel.cpp connection.cpp message.cpp remote.cpp)
  mc_follow(mc_fuzz fuzz corpus.cpp)
  target_compile_options(mc_reports PRIVATE -fsanitize=fuzzer-no-link)
  add_subdirectory(tests/readers)
endif()
