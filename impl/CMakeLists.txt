# The kernels see the C ABI and nothing else of the project: no other include path reaches here.
add_library(mc_impl_common STATIC common/arguments.cpp common/bind.cpp common/selective.cpp)
target_include_directories(mc_impl_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(mc_impl_common PUBLIC mambacheck::abi)

add_subdirectory(cpu)
if(MAMBACHECK_CUDA)
  add_subdirectory(cuda)
endif()
