# The installed tree can be moved: the Python package is such a tree.
include(CMakePackageConfigHelpers)

install(TARGETS mx EXPORT mx-targets LIBRARY DESTINATION lib)
install(TARGETS mxnet LIBRARY DESTINATION lib)
install(PROGRAMS ${MX_BUNDLED_LIBRARIES} DESTINATION lib)
install(DIRECTORY c_api/include/ DESTINATION include)
install(FILES c_api/exports.txt DESTINATION share/libmx)
install(FILES LICENSE ${MX_BUNDLED_LICENSES} DESTINATION share/libmx/licenses)

install(EXPORT mx-targets NAMESPACE mx:: FILE mx-config.cmake DESTINATION lib/cmake/mx)
write_basic_package_version_file(mx-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(libmx/cmake/mx.pc.in mx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mx-config-version.cmake DESTINATION lib/cmake/mx)
install(FILES ${PROJECT_BINARY_DIR}/mx.pc DESTINATION lib/pkgconfig)
