# Runs as the Bundle component is installed. A wheel has no links, so each library takes the name by
# which it is loaded. Its licence goes beside it, where the system's package has one.
set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/bundled")
file(GLOB libraries "${folder}/*.so*")
foreach(library IN LISTS libraries)
  if(IS_SYMLINK "${library}")
    file(REAL_PATH "${library}" real)
    file(RENAME "${real}" "${library}")
  endif()
endforeach()

file(GLOB libraries RELATIVE "${folder}" "${folder}/*.so*")
foreach(library IN LISTS libraries)
  execute_process(COMMAND dpkg-query --search "/*lib/*-linux-gnu/${library}"
    OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS "/usr/share/doc/${package}/copyright")
    file(COPY_FILE "/usr/share/doc/${package}/copyright" "${folder}/${package}.copyright")
  endif()
endforeach()
