add_executable(message_echo ${CMAKE_CURRENT_LIST_DIR}/message_echo.cpp)
target_include_directories(message_echo PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(message_echo PRIVATE millrace_protocol)
if(MILLRACE_PRECOMPILE)
  target_precompile_headers(message_echo REUSE_FROM millrace_base)
endif()

add_executable(assignor_echo ${CMAKE_CURRENT_LIST_DIR}/assignor_echo.cpp)
target_link_libraries(assignor_echo PRIVATE millrace_client)
