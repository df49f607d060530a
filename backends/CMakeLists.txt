add_library(mc_backends STATIC
  arrangement.cpp calls.cpp call_description.cpp cuda_memory.cpp execute.cpp host_memory.cpp open.cpp
  plugin.cpp staging.cpp
  worker/calls.cpp worker/channel.cpp worker/connection.cpp worker/message.cpp worker/process.cpp
  worker/remote.cpp)
target_link_libraries(mc_backends
  PUBLIC mc_core
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# It runs once for a case, and JSON is slow to optimise.
set_source_files_properties(call_description.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(mambacheck-worker worker/main.cpp)
target_link_libraries(mambacheck-worker PRIVATE mc_backends)
set_target_properties(mambacheck-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# The worker for file.py:object is part of the Python package.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/mambacheck
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/mambacheck SYMBOLIC)
