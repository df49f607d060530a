find_package(Threads REQUIRED)
add_library(mc_reports STATIC diagnosis.cpp progress_display.cpp record.cpp terminal.cpp)
target_link_libraries(mc_reports PUBLIC mc_core Threads::Threads)
