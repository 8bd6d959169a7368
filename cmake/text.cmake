# Tokenisers are a library of their own, so that the runtime needs no other.
find_libraries(text_libraries libpcre2-8 libutf8proc)
file(GLOB text_sources CONFIGURE_DEPENDS src/text/*.cc)
add_library(dunnock_text STATIC ${text_sources})
compile_by_folder(dunnock_text)
add_library(dunnock::text ALIAS dunnock_text)
set_target_properties(dunnock_text PROPERTIES EXPORT_NAME text)
target_link_libraries(dunnock_text PUBLIC dunnock PRIVATE $<BUILD_INTERFACE:dunnock_internal> ${text_libraries})
