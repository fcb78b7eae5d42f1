# Bundles console/ and adds the definition of src/http/assets.h to the http layer.
option(MILLRACE_CONSOLE "Build the web console, which needs Node.js 18 or later and npm" ON)

block()
  set(source ${PROJECT_SOURCE_DIR}/console)
  set(folder ${PROJECT_BINARY_DIR}/console)
  if(MILLRACE_CONSOLE)
    find_program(MILLRACE_NODE NAMES node nodejs)
    find_program(MILLRACE_NPM npm)
    if(NOT MILLRACE_NODE OR NOT MILLRACE_NPM)
      message(FATAL_ERROR "The web console needs node and npm. Install them, or pass -DMILLRACE_CONSOLE=OFF.")
    endif()

    set(packages ${source}/package.json ${source}/package-lock.json)
    add_custom_command(OUTPUT ${folder}/packages.stamp
      COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
      COMMAND ${CMAKE_COMMAND} -E copy ${packages} ${folder}
      COMMAND ${MILLRACE_NPM} ci --prefix ${folder} --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund
              --no-update-notifier --loglevel=error
      COMMAND ${CMAKE_COMMAND} -E touch ${folder}/packages.stamp
      DEPENDS ${packages} COMMENT "Installing the console's packages" VERBATIM)

    file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${source}/src/* ${source}/static/*)
    set(definition ${folder}/assets.cpp)
    add_custom_command(OUTPUT ${definition} COMMAND ${MILLRACE_NODE} ${source}/bundle.mjs ${folder}
      DEPENDS ${folder}/packages.stamp ${source}/bundle.mjs ${source}/tsconfig.json ${inputs}
      COMMENT "Bundling the console" VERBATIM)
  else()
    set(definition ${folder}/no_assets.cpp)
    file(CONFIGURE OUTPUT ${definition} CONTENT [[
#include "http/assets.h"
std::span<const millrace::http::Asset> millrace::http::assets() { return {}; }
]])
  endif()

  # A library of its own, so that the layer's sources need not wait for the bundle.
  add_library(millrace_console STATIC ${definition})
  target_include_directories(millrace_console PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(millrace_http PRIVATE millrace_console)
endblock()
