add_library(dense_plugin MODULE dense_plugin.c)
target_link_libraries(dense_plugin PRIVATE mambacheck::abi m)
