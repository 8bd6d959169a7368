find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(SNDFILE sndfile REQUIRED)
find_package(ZLIB REQUIRED)
find_path(TOML toml++/toml.h REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB media_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/media/*.cc)
add_library(dunnock_media STATIC ${media_sources})
target_link_libraries(dunnock_media PUBLIC dunnock PRIVATE dunnock_internal JPEG::JPEG PNG::PNG ZLIB::ZLIB ${SNDFILE})

file(GLOB cli_sources CONFIGURE_DEPENDS *.cc)
add_executable(dunnock_cli ${cli_sources})
set_target_properties(dunnock_cli PROPERTIES OUTPUT_NAME dunnock RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(dunnock_cli PRIVATE dunnock_media dunnock_text dunnock_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing in the command line itself is hot, and its header-only libraries are slow to optimise.
target_compile_options(dunnock_cli PRIVATE -O1)
