add_executable(zookeeper_contract
  ${CMAKE_CURRENT_LIST_DIR}/contract.cpp
  ${PROJECT_SOURCE_DIR}/tests/unit/io/zookeeper_contract.cpp
  ${PROJECT_SOURCE_DIR}/tests/unit/metadata/store_contract.cpp)
target_include_directories(zookeeper_contract PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(zookeeper_contract PRIVATE millrace_metadata GTest::gtest)
if(MILLRACE_PRECOMPILE)
  target_precompile_headers(zookeeper_contract REUSE_FROM millrace_sim)
endif()
