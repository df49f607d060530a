add_library(mc_core STATIC
  atomic_file.cpp case.cpp contract.cpp dtype.cpp gradients.cpp limits.cpp names.cpp parallel.cpp
  profile.cpp progress.cpp recipe.cpp safetensors.cpp tensor.cpp text.cpp
  profiles/mamba1.cpp profiles/mamba2.cpp profiles/mamba3.cpp profiles/mamba3_dense.cpp
  profiles/in_out.cpp profiles/mixer.cpp)
target_include_directories(mc_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(mc_core
  PUBLIC mambacheck::abi fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json TBB::tbb)
# Cases, references and budgets give the same bits on every machine: fused only where written so.
target_compile_options(mc_core PUBLIC -ffp-contract=off -fno-math-errno -fno-trapping-math)
