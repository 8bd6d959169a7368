# Debian has no static libsndfile.
if(NOT DUNNOCK_STATIC)
  set(sound sndfile)
endif()
find_libraries(media_libraries libjpeg libpng zlib ${sound})
use_headers(toml++/toml.h toml++ libtomlplusplus-dev)
use_headers(CLI/CLI.hpp CLI libcli11-dev)

file(GLOB media_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/media/*.cc)
if(DUNNOCK_STATIC)
  list(FILTER media_sources EXCLUDE REGEX "/audio\\.cc$")
  set_source_files_properties(inputs.cc PROPERTIES COMPILE_DEFINITIONS DUNNOCK_WITHOUT_SOUND)
endif()
add_library(dunnock_media STATIC ${media_sources})
target_link_libraries(dunnock_media PUBLIC dunnock PRIVATE dunnock_internal ${media_libraries})

file(GLOB cli_sources CONFIGURE_DEPENDS *.cc)
add_executable(dunnock_cli ${cli_sources})
set_target_properties(dunnock_cli PROPERTIES OUTPUT_NAME dunnock RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(dunnock_cli PRIVATE dunnock_media dunnock_text dunnock_internal)
if(DUNNOCK_STATIC)
  # A C++ runtime that was built for an old C library refers to these weakly, so a static link would leave them out.
  set(thread_functions create join detach once key_create key_delete getspecific setspecific mutex_lock mutex_unlock
      cond_wait cond_signal cond_broadcast cond_destroy rwlock_rdlock rwlock_wrlock rwlock_unlock)
  list(TRANSFORM thread_functions PREPEND LINKER:--undefined=pthread_)
  target_link_options(dunnock_cli PRIVATE -static ${thread_functions} LINKER:--undefined=sched_yield)
endif()
if(SKBUILD)
  install(TARGETS dunnock_cli DESTINATION dunnock)
endif()
compile_by_folder(dunnock_cli)
# Nothing in the command line itself is hot, and its header-only libraries are slow to optimise.
target_compile_options(dunnock_cli PRIVATE -Os)
