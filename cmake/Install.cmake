include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shardmesh)
get_target_property(SHARDMESH_LIBRARY_TYPE shardmesh TYPE)

install(TARGETS shardmesh EXPORT shardmesh-targets)
install(DIRECTORY include/shardmesh TYPE INCLUDE)
install(EXPORT shardmesh-targets NAMESPACE shardmesh:: DESTINATION ${package_dir})

configure_file(cmake/shardmesh-config.cmake.in shardmesh-config.cmake @ONLY)
write_basic_package_version_file(shardmesh-config-version.cmake COMPATIBILITY SameMinorVersion)
file(GLOB find_modules ${PROJECT_SOURCE_DIR}/cmake/Find*.cmake)
install(FILES ${PROJECT_BINARY_DIR}/shardmesh-config.cmake
              ${PROJECT_BINARY_DIR}/shardmesh-config-version.cmake ${find_modules}
        DESTINATION ${package_dir})
