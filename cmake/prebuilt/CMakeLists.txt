# What `./run wheel` gives scikit-build-core in place of the project, so that the wheel is made of
# the build that is already there, and nothing is compiled again.
cmake_minimum_required(VERSION 3.25)
project(mambacheck_prebuilt LANGUAGES NONE)
install(SCRIPT ${MAMBACHECK_BUILD}/cmake_install.cmake ALL_COMPONENTS)
