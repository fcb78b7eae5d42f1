if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR
    "GCC ${CMAKE_CXX_COMPILER_VERSION} cannot build Millrace: it destroys temporaries in co_await "
    "expressions twice. Use Clang 19 or newer; ./dev build installs it.")
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "Millrace needs Clang 19 or newer; ./dev build installs it.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Werror -Wimplicit-fallthrough -Wshorten-64-to-32
                    -Wno-missing-field-initializers -fno-omit-frame-pointer -pthread)
add_link_options(-pthread)
if(MILLRACE_PRECOMPILE)
  # Without this a fresh checkout never hits ccache.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
if(MILLRACE_SANITIZE)
  add_compile_options(-fsanitize=${MILLRACE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${MILLRACE_SANITIZE})
endif()
if(MILLRACE_SANITIZE MATCHES "address")
  # These counters cost the unit tests little, and spare the fuzzers a build of their own.
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
endif()

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
