# The runtime's dependencies are all header-only, so a cross build takes the host's copies. Each is linked into one
# folder, which keeps the host's C library headers off the include path.
find_package(Threads REQUIRED)
set(third_party ${CMAKE_BINARY_DIR}/third_party)
file(MAKE_DIRECTORY ${third_party})

function(use_headers probe entry package)
  find_path(${entry}_folder ${probe} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${entry}_folder)
    message(FATAL_ERROR "${probe} is missing. Run `make deps`, or install the package ${package}.")
  endif()
  file(CREATE_LINK ${${entry}_folder}/${entry} ${third_party}/${entry} SYMBOLIC)
endfunction()

use_headers(hwy/highway.h hwy libhwy-dev)
use_headers(protozero/pbf_reader.hpp protozero libprotozero-dev)
use_headers(flatbuffers/flatbuffers.h flatbuffers libflatbuffers-dev)
use_headers(fmt/core.h fmt libfmt-dev)
use_headers(nlohmann/json.hpp nlohmann nlohmann-json3-dev)
use_headers(xxhash.h xxhash.h libxxhash-dev)

# Sets `variable` to the files of the libraries that pkg-config names, in a static build with all that they need in turn.
function(find_libraries variable)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(${variable} REQUIRED ${ARGN})
  if(DUNNOCK_STATIC)
    set(${variable} ${${variable}_STATIC_LDFLAGS} PARENT_SCOPE)
  else()
    set(${variable} ${${variable}_LINK_LIBRARIES} PARENT_SCOPE)
  endif()
  include_directories(SYSTEM ${${variable}_INCLUDE_DIRS})
endfunction()

# Those that most files include, and any others. With ONLY, just the others.
function(precompile_headers target)
  set(headers ${ARGN})
  if(NOT ONLY IN_LIST headers)
    list(PREPEND headers <algorithm> <cmath> <deque> <filesystem> <functional> <map> <memory_resource> <mutex> <optional>
         <ranges> <span> <unordered_map> <unordered_set> <variant> <fmt/core.h>)
  endif()
  list(REMOVE_ITEM headers ONLY)
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# With DUNNOCK_BY_FOLDER, the target's sources in each folder are compiled as one file.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DUNNOCK_BY_FOLDER} UNITY_BUILD_MODE GROUP)
  if(DUNNOCK_BY_FOLDER AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC takes the included sources for headers.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
endfunction()

find_program(FLATC flatc REQUIRED)
set(tflite_schema ${PROJECT_SOURCE_DIR}/src/formats/tflite/schema.fbs)
set(tflite_schema_header ${third_party}/schema_generated.h)
add_custom_command(OUTPUT ${tflite_schema_header} DEPENDS ${tflite_schema}
                   COMMAND ${FLATC} --cpp --scoped-enums -o ${third_party} ${tflite_schema})

# For targets that include headers from src/.
add_library(dunnock_internal INTERFACE)
target_include_directories(dunnock_internal INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(dunnock_internal INTERFACE DUNNOCK_VERSION="${PROJECT_VERSION}")
target_include_directories(dunnock_internal SYSTEM INTERFACE ${third_party})
# This keeps FlexBuffers from needing the compiled FlatBuffers library.
set_source_files_properties(src/formats/tflite/detection.cc PROPERTIES COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
