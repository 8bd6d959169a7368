if(CMAKE_CROSSCOMPILING)
  # Debian's libgtest-dev has the sources for this purpose.
  set(BUILD_GMOCK OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
add_executable(dunnock_tests ${test_sources})
target_include_directories(dunnock_tests PRIVATE .)
target_link_libraries(dunnock_tests PRIVATE dunnock dunnock_internal GTest::gtest_main)
precompile_headers(dunnock_tests <gtest/gtest.h> <random>)
compile_by_folder(dunnock_tests)
# The tests only describe graphs, so they gain nothing from optimisation.
target_compile_options(dunnock_tests PRIVATE -O0)
if(DUNNOCK_PLUGINS)
  set_source_files_properties(backends/plugin_backend_test.cc PROPERTIES COMPILE_DEFINITIONS
                              DUNNOCK_BUILT_PLUGINS="${built_plugins}")
endif()
add_executable(dunnock_allocation ../bench/allocation.cc)
target_link_libraries(dunnock_allocation PRIVATE dunnock dunnock_internal)
add_test(NAME dunnock_tests COMMAND dunnock_tests --gtest_brief=1)
