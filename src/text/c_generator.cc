// The part of the C API that needs a tokeniser.
#include "c_api/boundary.h"
#include "dunnock/generator.h"

using namespace dunnock;         // NOLINT(google-build-using-namespace)
using namespace dunnock::c_api;  // NOLINT(google-build-using-namespace)

struct dnk_generator {  // NOLINT(readability-identifier-naming)
  Generator own;
};

namespace {

// start(sampling, stops) gives the stream.
template <class Start>
dnk_status deliver(const dnk_options* sampling, dnk_on_piece on_piece, void* context, Start start) {
  return guarded([&] {
    given(on_piece, "on_piece");
    const Settings keys = settings_of(sampling, text("{} stop", kSamplingKeys));
    TextStream stream = start(sampling_of(keys), keys.words("stop"));
    while (const std::optional<std::string> piece = stream.next()) {
      if (on_piece(piece->c_str(), piece->size(), context) != 0) break;
    }
  });
}

}  // namespace

dnk_status dnk_generator_open(const char* path, const dnk_options* options, dnk_generator** generator) {
  return give(generator, [&] { return Generator(given(path, "path"), generator_options_of(options)); });
}

dnk_status dnk_generator_generate(dnk_generator* generator, const char* prompt, const dnk_options* sampling,
                                  dnk_on_piece on_piece, void* context) {
  return deliver(sampling, on_piece, context, [&](const Sampling& own, const auto& stops) {
    return given(generator, "generator")->own.stream(given(prompt, "prompt"), own, stops);
  });
}

dnk_status dnk_generator_chat(dnk_generator* generator, const char* const* turns, size_t message_count,
                              const dnk_options* sampling, dnk_on_piece on_piece, void* context) {
  return deliver(sampling, on_piece, context, [&](const Sampling& own, const auto& stops) {
    std::vector<Message> messages(message_count);
    for (size_t i = 0; i < message_count; ++i)
      messages[i] = {given(given(turns, "turns")[2 * i], "role"), given(turns[2 * i + 1], "content")};
    return given(generator, "generator")->own.chat(messages, own, stops);
  });
}

void dnk_generator_free(dnk_generator* generator) {
  delete generator;
}
