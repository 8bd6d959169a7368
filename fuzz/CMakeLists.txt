add_executable(dunnock_fuzz fuzz.cc)
target_link_libraries(dunnock_fuzz PRIVATE dunnock_media dunnock_text dunnock_internal)
target_link_options(dunnock_fuzz PRIVATE -fsanitize=fuzzer)
