# The runtime library. Its objects come in three kinds: for speed, for size, and for each instruction set.
# Linux maps code 64 KiB at a time, so the folders that every run needs are linked side by side.
foreach(folder core graph ops passes plan runtime backends eval formats generate train quantize c_api)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS src/${folder}/*.cc)
  list(APPEND fast_sources ${found})
endforeach()
list(FILTER fast_sources EXCLUDE REGEX "/src/backends/(cpu/simd|opencl|tosa)/")

# Code that runs once for a model or a plan is compiled for size, unless it loops over elements or searches.
set(small_sources ${fast_sources})
list(FILTER small_sources EXCLUDE REGEX "/src/(backends/cpu|eval)/")
list(FILTER small_sources EXCLUDE REGEX "/src/core/(digest|dims|element|memory|sorting|team|tensor)\\.cc$")
list(FILTER small_sources EXCLUDE REGEX "/src/(graph/graph|ops/(coded|encodings|stored_matrix)|generate/sampler)\\.cc$")
list(FILTER small_sources EXCLUDE REGEX "/src/plan/(lifetimes|offset_search|offsets|plan|relief)\\.cc$")
list(FILTER small_sources EXCLUDE REGEX "/src/(formats/sub_byte|quantize/(statistics|weights)|train/augment)\\.cc$")
# Nor is what a new input shape spends most of its time in.
list(FILTER small_sources EXCLUDE REGEX "/src/(core/axes|graph/(origins|rewrite)|ops/(movement|strided_view))\\.cc$")
list(FILTER small_sources EXCLUDE REGEX "/src/passes/(merge_common_subexpressions|merge_views|pattern)\\.cc$")
foreach(name eval/custom eval/decoding eval/evaluate eval/gradients eval/known eval/parts backends/cpu/backend
             backends/cpu/bands backends/cpu/convolution backends/cpu/device backends/cpu/filter_view backends/cpu/fusion
             backends/cpu/instruction_set backends/cpu/layer backends/cpu/pixel_groups backends/cpu/target)
  list(PREPEND small_sources ${PROJECT_SOURCE_DIR}/src/${name}.cc)
endforeach()
list(REMOVE_ITEM fast_sources ${small_sources})

foreach(kind fast small)
  add_library(dunnock_${kind} OBJECT ${${kind}_sources})
  target_link_libraries(dunnock_${kind} PRIVATE dunnock_internal)
  precompile_headers(dunnock_${kind})
  compile_by_folder(dunnock_${kind})
  list(APPEND runtime_objects $<TARGET_OBJECTS:dunnock_${kind}>)
endforeach()
target_sources(dunnock_small PRIVATE ${tflite_schema_header})
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT DUNNOCK_SANITIZE AND NOT DUNNOCK_SANITIZE_THREADS)
  target_compile_options(dunnock_small PRIVATE -Oz)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC would clear and copy small structures with `rep` instructions, which take dozens of cycles to start.
  target_compile_options(dunnock_fast PRIVATE -mmemset-strategy=unrolled_loop:256:noalign,libcall:-1:noalign)
  target_compile_options(dunnock_small PRIVATE -mstringop-strategy=libcall)
endif()
set_source_files_properties(src/backends/plugin/loader.cc PROPERTIES COMPILE_DEFINITIONS
                            "DUNNOCK_INSTALL_PREFIX=\"${CMAKE_INSTALL_PREFIX}\";DUNNOCK_PLUGIN_FOLDER=\"${plugin_folder}\"")
include(${CMAKE_CURRENT_LIST_DIR}/instruction_sets.cmake)

add_library(dunnock STATIC ${runtime_objects})
add_library(dunnock::dunnock ALIAS dunnock)
target_include_directories(dunnock PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(dunnock PUBLIC cxx_std_23)
target_link_libraries(dunnock PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# A project in C alone would not link the C++ runtime. The plan cache tells builds apart by their id.
target_link_libraries(dunnock INTERFACE $<$<LINK_LANGUAGE:C>:stdc++> m)
target_link_options(dunnock INTERFACE LINKER:--build-id)
