# The installed tree can be moved: the Python package is such a tree.
include(CMakePackageConfigHelpers)

install(TARGETS mx EXPORT mx-targets LIBRARY DESTINATION lib)
install(TARGETS mxnet LIBRARY DESTINATION lib)
install(PROGRAMS ${MX_BUNDLED_LIBRARIES} DESTINATION lib)
install(DIRECTORY c_api/include/ DESTINATION include)
# Plugins compile these two into their own loops.
install(FILES libmx/include/mx/kernels/math.h libmx/include/mx/kernels/vectorize.h DESTINATION include/mx/kernels)
install(FILES c_api/exports.txt DESTINATION share/libmx)
install(FILES LICENSE ${MX_BUNDLED_LICENSES} DESTINATION share/libmx/licenses)

install(EXPORT mx-targets NAMESPACE mx:: FILE mx-config.cmake DESTINATION lib/cmake/mx)
write_basic_package_version_file(mx-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(libmx/cmake/mx.pc.in mx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mx-config-version.cmake DESTINATION lib/cmake/mx)
install(FILES ${PROJECT_BINARY_DIR}/mx.pc DESTINATION lib/pkgconfig)

if(SKBUILD)
  install(FILES ${MX_BUNDLED_LICENSES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)

  # The package writes the stubs of the operators, from a copy around the installed library.
  install(CODE "set(python \"${MX_TARGET_PYTHON}\")")
  install(CODE "set(source \"${PROJECT_SOURCE_DIR}/python/mx\")")
  install(CODE "set(scratch \"${PROJECT_BINARY_DIR}/stub_writer\")")
  install(CODE [[
    file(REMOVE_RECURSE "${scratch}")
    file(COPY "${source}" DESTINATION "${scratch}" FILES_MATCHING PATTERN "*.py" REGEX "/mx/(lib|share)$" EXCLUDE)
    file(CREATE_LINK "${CMAKE_INSTALL_PREFIX}/lib" "${scratch}/mx/lib" SYMBOLIC)
    file(CREATE_LINK "${CMAKE_INSTALL_PREFIX}/share" "${scratch}/mx/share" SYMBOLIC)
    execute_process(COMMAND "${python}" -m mx._write_stubs "${CMAKE_INSTALL_PREFIX}/_stubs"
      WORKING_DIRECTORY "${scratch}" COMMAND_ERROR_IS_FATAL ANY)
  ]])
endif()
