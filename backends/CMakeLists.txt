add_library(mc_backends STATIC arrangement.cpp cuda_memory.cpp execute.cpp host_memory.cpp plugin.cpp staging.cpp)
target_link_libraries(mc_backends PUBLIC mc_core PRIVATE ${CMAKE_DL_LIBS})
