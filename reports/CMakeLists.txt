find_package(Threads REQUIRED)
add_library(mc_reports STATIC diagnosis.cpp json.cpp kills.cpp progress_display.cpp record.cpp terminal.cpp)
target_link_libraries(mc_reports PUBLIC mc_core Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(json.cpp PROPERTIES
  COMPILE_OPTIONS -O1
  COMPILE_DEFINITIONS "MAMBACHECK_VERSION=\"${PROJECT_VERSION}\";\
MAMBACHECK_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
