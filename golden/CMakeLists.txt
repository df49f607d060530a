add_library(mc_golden STATIC case_file.cpp golden.cpp golden_set.cpp output_file.cpp)
target_link_libraries(mc_golden PUBLIC mc_properties)
