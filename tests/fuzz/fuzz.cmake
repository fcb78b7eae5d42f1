# Only the build under AddressSanitizer has the counters that guide libFuzzer.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
                OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
add_executable(millrace_fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(millrace_fuzz PRIVATE ${libfuzzer} millrace_cli millrace_sim)
if(MILLRACE_PRECOMPILE)
  target_precompile_headers(millrace_fuzz REUSE_FROM millrace_base)
endif()
