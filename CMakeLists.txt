cmake_minimum_required(VERSION 3.25)
project(millrace VERSION 0.1.0 LANGUAGES CXX)

option(MILLRACE_TESTS "Build the unit tests" OFF)
option(MILLRACE_BENCH "Build the benchmark programs" OFF)
option(MILLRACE_PRECOMPILE "Precompile the standard headers" ON)
set(MILLRACE_SANITIZE "" CACHE STRING "Value for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

add_subdirectory(src)
include(cmake/console.cmake)
include(cmake/package.cmake)
include(cmake/install.cmake)
add_subdirectory(tests)
if(MILLRACE_BENCH)
  add_subdirectory(bench)
endif()
