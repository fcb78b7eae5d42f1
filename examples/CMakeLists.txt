# A project of its own, for an installed Millrace:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(millrace_examples LANGUAGES CXX)

find_package(millrace 0.1 REQUIRED)

foreach(name produce commit_after commit_before exactly_once coroutines)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE millrace::millrace)
endforeach()
