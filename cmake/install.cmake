# find_package(dunnock) gives dunnock::dunnock for programs, and dunnock::plugin, which is only headers, for plug-ins.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)

add_library(dunnock_plugin INTERFACE)
set_target_properties(dunnock_plugin PROPERTIES EXPORT_NAME plugin)
target_compile_features(dunnock_plugin INTERFACE cxx_std_20)

install(TARGETS dunnock dunnock_plugin EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET dunnock_text)
  install(TARGETS dunnock_text EXPORT targets)
endif()
install(DIRECTORY include/dunnock TYPE INCLUDE)
install(EXPORT targets NAMESPACE dunnock:: DESTINATION ${package_folder})
file(WRITE ${PROJECT_BINARY_DIR}/dunnock-config.cmake [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
]])
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})
if(DUNNOCK_CLI)
  install(TARGETS dunnock_cli)
endif()
