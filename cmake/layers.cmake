set(MILLRACE_COMMON_HEADERS
    <algorithm> <array> <chrono> <coroutine> <deque> <expected> <functional> <map> <memory> <optional>
    <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h>)

# One library from every source under src/<name>. USES names the layers that it is built on.
function(millrace_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(millrace_${name} STATIC ${sources})
  list(TRANSFORM layer_USES PREPEND millrace_)
  target_link_libraries(millrace_${name} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})
  if(MILLRACE_PRECOMPILE AND name STREQUAL "base")
    target_precompile_headers(millrace_base PRIVATE ${MILLRACE_COMMON_HEADERS})
  elseif(MILLRACE_PRECOMPILE)
    target_precompile_headers(millrace_${name} REUSE_FROM millrace_base)
  endif()
  set_property(GLOBAL APPEND PROPERTY MILLRACE_LAYERS ${name})
endfunction()
