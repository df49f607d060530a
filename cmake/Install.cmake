# An installation has the layout of a build: bin/, lib/ and include/. The wheel is such a tree inside
# the Python package. It takes the components Runtime and Bundle; `cmake --install` takes Runtime and
# Python.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME Runtime)

get_directory_property(cpu_targets DIRECTORY impl/cpu BUILDSYSTEM_TARGETS)
set(kernels mambacheck_cpu)
if(MAMBACHECK_CUDA)
  list(APPEND kernels mambacheck_cuda)
endif()
list(REMOVE_ITEM cpu_targets mambacheck_cpu)

set_target_properties(mc_abi PROPERTIES EXPORT_NAME abi)
install(TARGETS mc_abi EXPORT mambacheck)
install(DIRECTORY include/ DESTINATION include)
# So that a plugin needs nothing else. It is apart, so as not to replace the system's own.
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION include/mambacheck/vendor/dlpack)

foreach(target IN LISTS kernels)
  string(REPLACE "mambacheck_" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS ${kernels} EXPORT mambacheck LIBRARY DESTINATION lib)
install(TARGETS ${cpu_targets} RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION lib)
set(binaries ${kernels} ${cpu_targets})

if(MAMBACHECK_SUITE)
  install(TARGETS mambacheck EXPORT mambacheck RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION bin)
  install(TARGETS mambacheck-worker RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION lib)
  list(APPEND binaries mambacheck mambacheck-worker)
  install(DIRECTORY python/mambacheck DESTINATION lib/python COMPONENT Python
    PATTERN __pycache__ EXCLUDE)
endif()

# An RPATH, unlike a RUNPATH, also serves the libraries that bundled ones need.
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/bundled")
set_property(TARGET ${binaries} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
if(MAMBACHECK_CUDA)
  # cuBLASLt is too large to bundle. It comes from NVIDIA's wheels, or from the toolkit.
  set_property(TARGET mambacheck_cuda APPEND PROPERTY INSTALL_RPATH
    "$ORIGIN/../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib" "$ORIGIN/../../nvidia/cublas/lib"
    ${CUDAToolkit_LIBRARY_DIR})
endif()

# Every system has the C and C++ runtimes, and a process must not have two of them.
install(RUNTIME_DEPENDENCY_SET needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
  LIBRARY DESTINATION lib/bundled COMPONENT Bundle EXCLUDE_FROM_ALL)
install(SCRIPT cmake/TidyBundle.cmake COMPONENT Bundle EXCLUDE_FROM_ALL)

install(EXPORT mambacheck NAMESPACE mambacheck:: FILE mambacheckTargets.cmake
  DESTINATION lib/cmake/mambacheck)
write_basic_package_version_file(mambacheckConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/mambacheckConfig.cmake ${PROJECT_BINARY_DIR}/mambacheckConfigVersion.cmake
  DESTINATION lib/cmake/mambacheck)
