# The backends that are plug-ins. Each is a library of its own, and links nothing of the runtime.
set(built_plugins ${PROJECT_BINARY_DIR}/dunnock-plugins)

function(add_backend_plugin name)
  file(GLOB sources CONFIGURE_DEPENDS src/backends/${name}/*.cc)
  add_library(dunnock_${name} MODULE ${sources})
  set_target_properties(dunnock_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${built_plugins})
  target_link_libraries(dunnock_${name} PRIVATE dunnock_internal ${ARGN})
  target_compile_definitions(dunnock_${name} PRIVATE FMT_HEADER_ONLY)
  compile_by_folder(dunnock_${name})
  # They only describe work for a device.
  target_compile_options(dunnock_${name} PRIVATE -Os)
  target_link_options(dunnock_${name} PRIVATE LINKER:--no-undefined LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_dependencies(dunnock_plugins dunnock_${name})
  if(SKBUILD)
    install(TARGETS dunnock_${name} DESTINATION dunnock/dunnock-plugins)
  else()
    install(TARGETS dunnock_${name} DESTINATION ${plugin_folder})
  endif()
endfunction()

add_custom_target(dunnock_plugins)
add_backend_plugin(tosa)

find_package(OpenCL)
find_path(OPENCL_BINDINGS CL/opencl.hpp)
if(OpenCL_FOUND AND OPENCL_BINDINGS)
  add_backend_plugin(opencl OpenCL::OpenCL)
  target_compile_definitions(dunnock_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120 CL_HPP_TARGET_OPENCL_VERSION=120
                             CL_HPP_MINIMUM_OPENCL_VERSION=120 CL_HPP_ENABLE_EXCEPTIONS)
else()
  message(STATUS "The opencl backend is left out. It needs ocl-icd-opencl-dev and opencl-clhpp-headers.")
endif()
