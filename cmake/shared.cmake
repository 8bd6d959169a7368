# The shared libraries, of the same objects as the static ones.
# The linker gold folds the many functions that come out the same.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=gold DUNNOCK_HAS_GOLD)

function(add_shared_library name)
  add_library(${name}_shared SHARED ${ARGN})
  string(REPLACE dunnock_ "" export_name ${name}_shared)
  add_library(dunnock::${export_name} ALIAS ${name}_shared)
  set_target_properties(${name}_shared PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${export_name} LINKER_LANGUAGE CXX
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
  target_include_directories(${name}_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${name}_shared INTERFACE cxx_std_23)
  target_link_options(${name}_shared PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                      LINKER:--no-undefined LINKER:--build-id LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions
                      LINKER:--hash-style=gnu)
  if(DUNNOCK_HAS_GOLD)
    target_link_options(${name}_shared PRIVATE -fuse-ld=gold LINKER:--icf=all)
  endif()
  add_dependencies(dunnock_libraries ${name}_shared)
endfunction()

add_custom_target(dunnock_libraries)
add_shared_library(dunnock ${runtime_objects})
target_link_libraries(dunnock_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET dunnock_text)
  # It has its own copy of the few helpers that the runtime does not export.
  set(helpers c_api/boundary core/digest core/file core/file_bytes core/settings core/text formats/gguf ops/encodings
      ops/stored_matrix)
  list(TRANSFORM helpers REPLACE ".+" "src/\\0.cc")
  add_shared_library(dunnock_text $<TARGET_OBJECTS:dunnock_text> ${helpers})
  target_compile_options(dunnock_text_shared PRIVATE -Os)
  target_link_libraries(dunnock_text_shared PUBLIC dunnock_shared PRIVATE $<BUILD_INTERFACE:dunnock_internal> ${text_libraries})
endif()
