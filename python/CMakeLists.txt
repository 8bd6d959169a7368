find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE module.cc arrays.cc feeds.cc generate.cc quantize.cc train.cc
                    unlocked.cc)
compile_by_folder(_native)
# GCC takes the optional lists in nanobind's arguments for uninitialised.
target_compile_options(_native PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Taken whole, the archive keeps its order.
target_link_libraries(_native PRIVATE -Wl,--whole-archive dunnock -Wl,--no-whole-archive dunnock_text dunnock_internal Python::NumPy)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
if(SKBUILD)
  install(TARGETS _native DESTINATION dunnock)
endif()

# With PYTHONPATH=<build>/python, the package works from the build folder.
set(package ${CMAKE_CURRENT_BINARY_DIR}/dunnock)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/dunnock-plugins ${package}/dunnock-plugins SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/dunnock ${package}/dunnock SYMBOLIC)
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dunnock dunnock/*.py dunnock/*.pyi)
foreach(name ${package_files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dunnock/${name} ${package}/${name} SYMBOLIC)
endforeach()
