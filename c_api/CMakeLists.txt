file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(mx SHARED ${sources})
add_library(mx::mx ALIAS mx)
target_include_directories(mx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(mx PRIVATE mx_modules)
mx_join_sources(mx)
# nodelete: the engine's threads and exit handler outlive a dlclose.
target_link_options(mx PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined,-z,nodelete")
set_target_properties(mx PROPERTIES
  INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS exports.txt)
file(READ exports.txt exports)
string(REGEX REPLACE "[^\n(]* ([A-Za-z0-9_]+)\\([^\n]*" "EXPORT(\\1)" names "${exports}")
file(CONFIGURE OUTPUT exports.inc CONTENT "${names}")
add_library(mxnet SHARED mxnet_alias.c)
target_include_directories(mxnet PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mxnet PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(mx mxnet)
