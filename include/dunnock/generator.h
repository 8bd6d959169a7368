// Text for language models. These classes are in a library of their own, dunnock::text. All text is UTF-8.
#pragma once

#include "dunnock/decoder.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

// Byte-level BPE. Several threads may use one at once.
class Tokenizer {
 public:
  // From a Hugging Face folder or a GGUF file.
  explicit Tokenizer(const std::filesystem::path& path);

  // The names of special tokens in the text become those tokens. `as_sequence` adds what the model puts around one.
  TokenIds encode(std::string_view text, bool as_sequence = true) const;
  // In the model's chat format. Within a message, the name of a special token stays text. With `asks_reply` it ends
  // with the start of the assistant's turn.
  TokenIds encode_chat(const std::vector<Message>& messages, bool asks_reply = true) const;
  // Bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const int64_t> ids, bool keeps_special = false) const;
  // The token that ends a text. Throws if the model names none.
  int64_t end_token() const;

  struct [[gnu::visibility("hidden")]] Parts;

 private:
  friend class Generator;
  friend class TextStream;

  std::shared_ptr<const Parts> parts_;
};

// Gives the new text in pieces, each of whole characters. Special tokens are left out.
class TextStream {
 public:
  std::optional<std::string> next();
  // As in TokenStream.
  std::string_view end_reason() const { return has_met_stop_ ? "stop" : tokens_.end_reason(); }
  const TokenIds& prompt_ids() const { return prompt_; }
  // So far.
  const TokenIds& ids() const { return ids_; }

 private:
  friend class Generator;
  TextStream(Tokenizer tokenizer, TokenIds prompt, TokenStream tokens, std::vector<std::string> stops)
      : tokenizer_(std::move(tokenizer)),
        prompt_(std::move(prompt)),
        tokens_(std::move(tokens)),
        stops_(std::move(stops)) {}

  std::string release(bool is_last);

  Tokenizer tokenizer_;
  TokenIds prompt_;
  TokenStream tokens_;
  std::vector<std::string> stops_;
  TokenIds ids_;
  std::string bytes_;  // The start of a character.
  std::string held_;   // Perhaps the start of a stop.
  bool has_met_stop_ = false;
};

class Generator : public Decoder {
 public:
  // A model whose tokeniser is missing or not supported still takes token ids.
  explicit Generator(const std::filesystem::path& path, const GeneratorOptions& options = {});

  // Throws if there is none.
  const Tokenizer& tokenizer() const;

  // Continues the prompt as it stands. The text ends in front of any of the `stops`.
  TextStream stream(std::string_view prompt, const Sampling& sampling = {},
                    const std::vector<std::string>& stops = {}) const;
  // Gives the assistant's next turn.
  TextStream chat(const std::vector<Message>& messages, const Sampling& sampling = {},
                  const std::vector<std::string>& stops = {}) const;
  // All that stream() would give.
  std::string generate(std::string_view prompt, const Sampling& sampling = {},
                       const std::vector<std::string>& stops = {}) const;

 private:
  struct [[gnu::visibility("hidden")]] Loaded;
  Generator(const std::filesystem::path& path, const GeneratorOptions& options, Loaded loaded);
  TextStream start(TokenIds prompt, const Sampling& sampling, const std::vector<std::string>& stops) const;

  std::optional<Tokenizer> tokenizer_;
  std::exception_ptr problem_;
};

}  // namespace dunnock
#pragma GCC visibility pop
