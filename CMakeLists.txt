cmake_minimum_required(VERSION 3.22)
project(libmx VERSION 0.1.0 DESCRIPTION "A deep-learning runtime behind MXNet's C ABI" LANGUAGES C CXX)

option(MX_BUILD_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O2 builds much faster than -O3; the loops that matter are vectorised by the flags below.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(MX_CCACHE ccache)
if(MX_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${MX_CCACHE})
endif()

include(libmx/cmake/dependencies.cmake)
add_subdirectory(libmx)
add_subdirectory(c_api)
include(libmx/cmake/install.cmake)

if(MX_BUILD_TESTS)
  enable_testing()
  add_subdirectory(libmx/tests)
endif()
