file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(mx_c_api OBJECT ${sources})
target_include_directories(mx_c_api PUBLIC include)
target_link_libraries(mx_c_api PRIVATE mx_settings)
mx_join_sources(mx_c_api)

add_library(mx SHARED)
add_library(mx::mx ALIAS mx)
target_include_directories(mx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(mx INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/libmx/include>) # for plugin/simd.hpp
target_link_libraries(mx PRIVATE mx_c_api mx_modules)
# nodelete: the engine's threads and exit handler outlive a dlclose.
target_link_options(mx PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined,-z,nodelete")
set_target_properties(mx PROPERTIES
  INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A host may have loaded an older libstdc++ than ours, as Julia does. libgcc_s stays shared, since glibc ends threads
# through it, and two unwinders cannot work on one stack. The sanitizers need to replace operator new.
if(NOT MX_SANITIZER)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ MX_HAS_STATIC_LIBSTDCXX)
  if(MX_HAS_STATIC_LIBSTDCXX)
    target_link_options(mx PRIVATE -static-libstdc++)
  else()
    message(WARNING "libstdc++.a is missing (on Fedora: libstdc++-static), so hosts with an older libstdc++ cannot load this build")
  endif()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS exports.txt)
file(READ exports.txt exports)
string(REGEX REPLACE "[^\n(]* ([A-Za-z0-9_]+)\\([^\n]*" "EXPORT(\\1)" names "${exports}")
file(CONFIGURE OUTPUT exports.inc CONTENT "${names}")
add_library(mxnet SHARED mxnet_alias.c)
target_include_directories(mxnet PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mxnet PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(mx mxnet)
