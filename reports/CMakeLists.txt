find_package(Threads REQUIRED)
add_library(mc_reports STATIC check_summary.cpp diagnosis.cpp explanations.cpp figure.cpp gate.cpp
  html.cpp json.cpp json_records.cpp junit.cpp kills.cpp markdown.cpp markup.cpp merge.cpp
  progress_display.cpp record.cpp report.cpp tables.cpp terminal.cpp)
target_link_libraries(mc_reports PUBLIC mc_core Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
# Nothing here is hot.
target_compile_options(mc_reports PRIVATE -O1)
set_source_files_properties(json.cpp PROPERTIES
  COMPILE_DEFINITIONS "MAMBACHECK_VERSION=\"${PROJECT_VERSION}\";\
MAMBACHECK_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
