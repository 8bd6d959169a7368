# Builds against an installed Dunnock: cmake -S examples/plugins -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 4.4)
project(dunnock_plugin_examples LANGUAGES C CXX)
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(dunnock REQUIRED)

add_library(table_backend MODULE table_backend.cc)
target_link_libraries(table_backend PRIVATE dunnock::plugin)

add_library(soft_clip MODULE soft_clip.c)
target_link_libraries(soft_clip PRIVATE dunnock::plugin m)

find_package(OpenCL)
if(OpenCL_FOUND)
  add_executable(opencl_buffers opencl_buffers.cc)
  target_link_libraries(opencl_buffers PRIVATE dunnock::dunnock OpenCL::OpenCL)
endif()
