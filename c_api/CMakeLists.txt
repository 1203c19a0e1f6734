file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(mx SHARED ${sources})
add_library(mx::mx ALIAS mx)
target_include_directories(mx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(mx PRIVATE mx_modules)
# nodelete: the engine's threads and exit handler outlive a dlclose.
target_link_options(mx PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined,-z,nodelete")
set_target_properties(mx PROPERTIES
  INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
