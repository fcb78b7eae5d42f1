# What `cmake --install` installs beside the library, and the Debian packages that cpack makes of it all.
install(TARGETS millrace COMPONENT program)
install(FILES README.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)
install(DIRECTORY packaging/monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/millrace COMPONENT program)
if(MILLRACE_CONSOLE)
  install(FILES ${PROJECT_BINARY_DIR}/console/dist/licenses.txt RENAME console-licenses.txt TYPE DOC COMPONENT program)
endif()

# Installs what the built program prints for these arguments.
function(install_printed path)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH folder)
  set(printed ${PROJECT_BINARY_DIR}/printed-${name})
  list(JOIN ARGN " " words)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:millrace>\" ${words} OUTPUT_FILE \"${printed}\"
                                COMMAND_ERROR_IS_FATAL ANY)" COMPONENT program)
  install(FILES ${printed} RENAME ${name} DESTINATION ${folder} COMPONENT program)
endfunction()

install_printed(${CMAKE_INSTALL_MANDIR}/man1/millrace.1 __manual)
install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions/millrace completion bash)
install_printed(${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions/_millrace completion zsh)
install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/millrace.fish completion fish)

# These have fixed places, so only the package holds them.
install(FILES packaging/millrace.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES packaging/server.properties DESTINATION /etc/millrace COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Millrace developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "event broker that Apache Kafka's clients use unchanged")
set(CPACK_COMPONENTS_ALL program service library)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)

set(CPACK_DEBIAN_BROKER_PACKAGE_NAME millrace)
set(CPACK_DEBIAN_BROKER_PACKAGE_SECTION net)
set(CPACK_DEBIAN_BROKER_DESCRIPTION "The broker, its command line and a systemd service.")
set(CPACK_DEBIAN_BROKER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_BROKER_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_BROKER_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_BROKER_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)
set(CPACK_DEBIAN_BROKER_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libmillrace-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ producer, consumer and admin library.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
    "libspdlog-dev, libfmt-dev, libisal-dev, zlib1g-dev, libsnappy-dev, liblz4-dev, libzstd-dev, libssl-dev")

include(CPack)
cpack_add_component(program GROUP broker)
cpack_add_component(service GROUP broker)
