# The client library as other projects see it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# One archive of the objects that the broker is made of. A program takes from it only those that it needs, so it
# links neither ZooKeeper nor RE2.
add_library(millrace_library STATIC)
add_library(millrace::millrace ALIAS millrace_library)
foreach(layer base io config protocol records security client)
  target_sources(millrace_library PRIVATE $<TARGET_OBJECTS:millrace_${layer}>)
  add_dependencies(millrace_library millrace_${layer})
endforeach()
set_target_properties(millrace_library PROPERTIES OUTPUT_NAME millrace EXPORT_NAME millrace LINKER_LANGUAGE CXX)
target_include_directories(millrace_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(millrace_library INTERFACE cxx_std_20)
target_link_libraries(millrace_library INTERFACE spdlog fmt isal z snappy lz4 zstd ssl crypto pthread)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/millrace)
write_basic_package_version_file(millraceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS millrace_library EXPORT library COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/millrace TYPE INCLUDE COMPONENT library)
install(EXPORT library NAMESPACE millrace:: FILE millraceConfig.cmake DESTINATION ${package_folder} COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/millraceConfigVersion.cmake DESTINATION ${package_folder} COMPONENT library)

# examples/ is a project of its own. These builds of it, in <build>/examples, are for ./dev demo and clang-tidy.
add_custom_target(example_programs)
file(GLOB example_sources CONFIGURE_DEPENDS examples/*.cpp)
foreach(source IN LISTS example_sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(example_${name} PRIVATE millrace::millrace)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples CXX_STANDARD 20)
  add_dependencies(example_programs example_${name})
endforeach()
