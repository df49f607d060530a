add_library(mc_properties STATIC
  adapt.cpp combinations.cpp comparison.cpp generate.cpp impulse_response.cpp judge.cpp ladder.cpp oracle.cpp plan.cpp property.cpp regimes.cpp
  agreement.cpp bcnorm.cpp causality.cpp layout.cpp orthogonality.cpp reduction.cpp streaming.cpp two_tap.cpp
  batching.cpp chunking.cpp drift.cpp finite.cpp forgetting.cpp linearity.cpp packing.cpp parity.cpp
  rank_sum.cpp relation.cpp repeat.cpp)
target_link_libraries(mc_properties PUBLIC mc_backends mc_reference mc_reports)
target_sources(mc_properties PRIVATE
  gradients/agreement.cpp gradients/causality.cpp gradients/either_pass.cpp gradients/packing.cpp
  gradients/parts.cpp gradients/streaming.cpp)

add_subdirectory(diagnosis)
