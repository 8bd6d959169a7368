# Builds against an installed Dunnock. docs/install.md has the commands.
cmake_minimum_required(VERSION 4.4)
project(dunnock_examples LANGUAGES C CXX)
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(dunnock REQUIRED)
find_package(JPEG REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE dunnock::shared JPEG::JPEG)

add_executable(stream_audio stream_audio.cc)
target_link_libraries(stream_audio PRIVATE dunnock::dunnock)
