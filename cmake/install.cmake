# The installed files, their CMake package and pkg-config files, and the Debian package. docs/install.md lists the targets.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)

add_library(dunnock_plugin INTERFACE)
set_target_properties(dunnock_plugin PROPERTIES EXPORT_NAME plugin)
target_compile_features(dunnock_plugin INTERFACE cxx_std_23)

foreach(target dunnock dunnock_plugin dunnock_text dunnock_shared dunnock_text_shared)
  if(TARGET ${target})
    install(TARGETS ${target} EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endforeach()
if(DUNNOCK_CLI)
  install(TARGETS dunnock_cli)
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

install(EXPORT targets NAMESPACE dunnock:: DESTINATION ${package_folder})
file(WRITE ${PROJECT_BINARY_DIR}/dunnock-config.cmake [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
]])
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})

# The paths count from the file itself, so an installation may move.
function(install_pkg_config name requires private_libraries)
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  string(REPLACE - _ library ${name})
  file(WRITE ${PROJECT_BINARY_DIR}/${name}.pc "libdir=\${pcfiledir}/..
Name: ${name}
Description: ${PROJECT_DESCRIPTION}
Version: ${PROJECT_VERSION}
Requires: ${requires}
Cflags: -I\${pcfiledir}/${headers}
Libs: -L\${libdir} -l${library}
Libs.private: ${private_libraries}
")
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(dunnock "" "-lstdc++ -lm -pthread -ldl -Wl,--build-id")
if(TARGET dunnock_text)
  install_pkg_config(dunnock-text dunnock "-lpcre2-8 -lutf8proc")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Dunnock project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  if(CMAKE_CROSSCOMPILING)
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  endif()
  if(NOT DUNNOCK_STATIC)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  endif()
  include(CPack)
endif()
