find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_path(MD_INCLUDE_DIR sha2.h REQUIRED)
find_library(MD_LIBRARY md REQUIRED)

add_library(mc_golden STATIC
  case_file.cpp golden.cpp golden_set.cpp intermediates.cpp manifest.cpp output_file.cpp results.cpp
  set_writer.cpp sources.cpp formats/archive.cpp formats/npy.cpp)
target_include_directories(mc_golden SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR} ${MD_INCLUDE_DIR})
target_link_libraries(mc_golden
  PUBLIC mc_properties
  PRIVATE mc_fuzz nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY} ${MD_LIBRARY})
# Nothing here is hot.
target_compile_options(mc_golden PRIVATE -O1)
