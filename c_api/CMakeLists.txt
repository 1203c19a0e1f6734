file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(mx SHARED ${sources})
add_library(mx::mx ALIAS mx)
target_include_directories(mx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(mx PRIVATE mx_modules)
# nodelete: the engine's threads and exit handler outlive a dlclose.
target_link_options(mx PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined,-z,nodelete")
set_target_properties(mx PROPERTIES
  INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# libmxnet.so, for programs that know the library by MXNet's name. It is an ELF filter: linkers see its empty
# functions, and the loader takes those of libmx.so instead. A wheel cannot hold a symbolic link, and a copy would
# give a process that uses both names two engines.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS exports.txt)
file(READ exports.txt exports)
string(REGEX REPLACE "[^\n(]* ([A-Za-z0-9_]+)\\([^\n]*" "void \\1(void) { __builtin_trap(); }" stubs "${exports}")
file(CONFIGURE OUTPUT mxnet.c CONTENT "${stubs}")
add_library(mxnet SHARED ${CMAKE_CURRENT_BINARY_DIR}/mxnet.c)
target_link_options(mxnet PRIVATE "LINKER:--filter=libmx.so")
set_target_properties(mxnet PROPERTIES C_VISIBILITY_PRESET default INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(mx mxnet)
