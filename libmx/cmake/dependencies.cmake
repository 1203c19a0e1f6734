# Finds what libmx needs, on the system or among the packages of the Python that runs the build.
# Shared libraries are copied beside libmx.so under private names, so that they cannot clash with
# other copies in the same process.

find_package(Threads REQUIRED)
find_package(ZLIB)
if(NOT ZLIB_FOUND)
  message(FATAL_ERROR "zlib's headers are missing. On Debian or Ubuntu: apt-get install zlib1g-dev")
endif()
find_package(Python COMPONENTS Interpreter QUIET)
find_program(MX_PATCHELF patchelf)

set(MX_BUNDLED_LIBRARIES "")
set(MX_BUNDLED_LICENSES "")

# Sets `result` to the file of a Python distribution whose path ends in `ending`, or to nothing.
function(mx_find_python_file result distribution ending)
  set(path "")
  if(Python_FOUND)
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/find_python_file.py ${distribution} ${ending}
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

function(mx_bundle_library source name)
  set(target ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name})
  if(${source} IS_NEWER_THAN ${target})
    file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    file(COPY_FILE ${source} ${target})
    cmake_path(GET source FILENAME old_name)
    if(NOT old_name STREQUAL name)
      execute_process(COMMAND ${MX_PATCHELF} --set-soname ${name} ${target} COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endif()
  set(MX_BUNDLED_LIBRARIES ${MX_BUNDLED_LIBRARIES} ${target} PARENT_SCOPE)
endfunction()

function(mx_bundle_license distribution ending)
  mx_find_python_file(license ${distribution} ${ending})
  if(license)
    set(target ${PROJECT_BINARY_DIR}/licenses/${distribution}.txt)
    configure_file(${license} ${target} COPYONLY)
    set(MX_BUNDLED_LICENSES ${MX_BUNDLED_LICENSES} ${target} PARENT_SCOPE)
  endif()
endfunction()

# JSON. Looked up anew each time, since pip builds in folders that it then deletes.
mx_find_python_file(json_header nlohmann-json include/nlohmann/json.hpp)
string(REPLACE "/nlohmann/json.hpp" "" json_hint "${json_header}")
find_path(MX_JSON_INCLUDE_DIR nlohmann/json.hpp HINTS ${json_hint} NO_CACHE)
if(NOT MX_JSON_INCLUDE_DIR)
  message(FATAL_ERROR "nlohmann/json is missing: pip install nlohmann-json, or apt-get install nlohmann-json3-dev")
endif()
mx_bundle_license(nlohmann-json LICENSE)

# OpenBLAS, which libmx loads on first use: MX_OPENBLAS_FILE is absolute, or relative to libmx.so.
mx_find_python_file(openblas scipy-openblas32 libscipy_openblas.so)
if(openblas AND MX_PATCHELF)
  set(MX_OPENBLAS_FILE libmx_openblas.so)
  mx_bundle_library(${openblas} ${MX_OPENBLAS_FILE})
  mx_bundle_license(scipy-openblas32 LICENSE.txt)
  cmake_path(GET openblas PARENT_PATH openblas_folder)
  file(GLOB fortran_runtime ${openblas_folder}/libgfortran*.so* ${openblas_folder}/libquadmath*.so*)
  foreach(library IN LISTS fortran_runtime)
    cmake_path(GET library FILENAME name)
    mx_bundle_library(${library} ${name})
  endforeach()
else()
  find_library(MX_OPENBLAS_FILE NAMES libopenblas.so.0 openblas NO_CACHE)
  if(NOT MX_OPENBLAS_FILE)
    message(FATAL_ERROR "OpenBLAS is missing: pip install scipy-openblas32 patchelf, or apt-get install libopenblas0")
  endif()
endif()
