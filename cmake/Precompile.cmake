# Most files are short, and would spend half of their time on the standard library's headers.
function(mc_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <cmath> <functional> <map> <memory> <optional> <span> <string> <vector> ${ARGN})
endfunction()
