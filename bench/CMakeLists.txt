# No program that drives a broker's figures links any of Millrace: the generators are neutral, and the floor is a
# bare loop.
add_executable(bench_load programs/load_main.cpp programs/records.cpp programs/tally.cpp
                          programs/kafka_client.cpp programs/floor_client.cpp)
# librdkafka frees each record on another thread than the one that made it. With glibc's allocator the two fight over
# one lock, and the more so the sooner a broker answers.
target_link_libraries(bench_load PRIVATE mimalloc rdkafka isal fmt)

add_executable(bench_floor programs/floor_main.cpp programs/floor_log.cpp)
target_link_libraries(bench_floor PRIVATE isal fmt)

add_executable(bench_requests programs/requests_main.cpp programs/conversations.cpp)
target_link_libraries(bench_requests PRIVATE isal fmt)

# The same job with each client library.
add_library(bench_clients OBJECT programs/clients_main.cpp programs/records.cpp)
add_executable(bench_clients_millrace programs/clients_millrace.cpp)
target_link_libraries(bench_clients_millrace PRIVATE bench_clients millrace_client)
add_executable(bench_clients_rdkafka programs/clients_rdkafka.cpp)
target_link_libraries(bench_clients_rdkafka PRIVATE bench_clients rdkafka fmt)

add_custom_target(bench_programs
                  DEPENDS bench_load bench_floor bench_requests bench_clients_millrace bench_clients_rdkafka)
