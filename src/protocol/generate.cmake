file(GLOB schemas CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/schema/*.schema)
file(GLOB generator_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/codegen/*.py)
set(generator ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/codegen/generate.py
              ${PROJECT_BINARY_DIR}/generated/protocol ${schemas})

# Which files are made depends on what the schemas declare, so editing one configures again.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})
execute_process(COMMAND ${generator} --list OUTPUT_VARIABLE generated_files COMMAND_ERROR_IS_FATAL ANY)

add_custom_command(OUTPUT ${generated_files} COMMAND ${generator} DEPENDS ${schemas} ${generator_sources}
                   COMMENT "Generating the protocol's codecs" VERBATIM)
add_custom_target(generated DEPENDS ${generated_files})
target_sources(millrace_protocol PRIVATE ${generated_files})
add_dependencies(millrace_protocol generated)
