# The layers, lowest first. A layer includes only those declared before it: tools/check_layers.py
# reads the order from this file.
millrace_layer(base LIBRARIES spdlog isal)
target_include_directories(millrace_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(millrace_base PUBLIC
  FMT_SHARED SPDLOG_SHARED_LIB SPDLOG_COMPILED_LIB SPDLOG_FMT_EXTERNAL MILLRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(millrace_base PUBLIC fmt)

millrace_layer(json USES base)
millrace_layer(io USES base LIBRARIES zookeeper_mt ssl crypto)
millrace_layer(config USES io)
millrace_layer(protocol USES io)
millrace_layer(records USES io LIBRARIES z snappy lz4 zstd crypto)
millrace_layer(storage USES records)
millrace_layer(security USES config LIBRARIES crypto re2)
millrace_layer(client USES protocol records security)
target_include_directories(millrace_client PUBLIC ${PROJECT_SOURCE_DIR}/include)
millrace_layer(metadata USES protocol security)
millrace_layer(controller USES metadata config client)
millrace_layer(replication USES storage client metadata config)
millrace_layer(coordinators USES replication LIBRARIES re2)
millrace_layer(broker USES coordinators controller)
millrace_layer(explain USES client)
millrace_layer(migrate USES client LIBRARIES re2)
millrace_layer(http USES json explain broker LIBRARIES crypto prometheus-cpp-core)
millrace_layer(cli USES http migrate)

# Adds the generated codecs, and the target `generated` that makes them.
include(protocol/generate.cmake)

add_executable(millrace cli/main.cpp)
target_link_libraries(millrace PRIVATE millrace_cli)
