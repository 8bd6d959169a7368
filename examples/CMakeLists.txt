# Builds against an installed Dunnock. docs/install.md has the commands.
cmake_minimum_required(VERSION 3.22)
project(dunnock_examples LANGUAGES C CXX)
find_package(dunnock REQUIRED)
find_package(JPEG REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE dunnock::shared JPEG::JPEG)

add_executable(stream_audio stream_audio.cc)
target_link_libraries(stream_audio PRIVATE dunnock::dunnock)
