#include "c_api/boundary.h"

using namespace dunnock;         // NOLINT(google-build-using-namespace)
using namespace dunnock::c_api;  // NOLINT(google-build-using-namespace)

struct dnk_decoder {  // NOLINT(readability-identifier-naming)
  Decoder own;
};

struct dnk_token_stream {  // NOLINT(readability-identifier-naming)
  TokenStream own;
};

dnk_status dnk_decoder_open(const char* path, const dnk_options* options, dnk_decoder** decoder) {
  return give(decoder, [&] { return Decoder(given(path, "path"), generator_options_of(options)); });
}

dnk_status dnk_decoder_start(dnk_decoder* decoder, const int64_t* prompt, size_t length, const dnk_options* sampling,
                             dnk_token_stream** stream) {
  return give(stream, [&] {
    return given(decoder, "decoder")
        ->own.stream_ids({given(prompt, "prompt"), length}, sampling_of(settings_of(sampling, kSamplingKeys)));
  });
}

dnk_status dnk_token_stream_next(dnk_token_stream* stream, int64_t* id) {
  return guarded([&] {
    *given(id, "id") = -1;
    *id = given(stream, "stream")->own.next().value_or(-1);
  });
}

void dnk_token_stream_free(dnk_token_stream* stream) {
  delete stream;
}

void dnk_decoder_free(dnk_decoder* decoder) {
  delete decoder;
}
