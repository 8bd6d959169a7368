#include "dunnock/generator.h"

#include <algorithm>

#include "core/check.h"
#include "text/chat.h"

namespace dunnock {
namespace {

// What a tokeniser keeps for each token, with its merges.
constexpr int64_t kTokenBytes = 96;

}  // namespace

std::optional<std::string> TextStream::next() {
  const Vocabulary& vocabulary = tokenizer_.parts_->vocabulary;
  while (!has_met_stop_) {
    const std::optional<int64_t> id = tokens_.next();
    if (!id) break;
    ids_.push_back(*id);
    if (tokens_.end_reason() != "stop" && vocabulary.kind_of(*id) != Vocabulary::Kind::special)
      bytes_ += vocabulary.bytes_of(*id);
    if (std::string piece = release(!tokens_.end_reason().empty()); !piece.empty()) return piece;
  }
  return std::nullopt;
}

std::string TextStream::release(bool is_last) {
  held_ += unicode::take_characters(bytes_, is_last);
  size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  has_met_stop_ = end != std::string::npos;
  if (!has_met_stop_) {
    const auto may_start = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(end));
    };
    for (end = is_last ? held_.size() : 0; end < held_.size() && std::ranges::none_of(stops_, may_start);) ++end;
  }
  std::string piece = held_.substr(0, end);
  held_.erase(0, end);
  return piece;
}

// The tokeniser is read before the weights take their memory.
struct Generator::Loaded {
  explicit Loaded(const std::filesystem::path& path) {
    try {
      tokenizer.emplace(path);
    } catch (const Error&) {
      problem = std::current_exception();
    }
  }

  std::optional<Tokenizer> tokenizer;
  std::exception_ptr problem;
};

Generator::Generator(const std::filesystem::path& path, const GeneratorOptions& options)
    : Generator(path, options, Loaded(path)) {}

Generator::Generator(const std::filesystem::path& path, const GeneratorOptions& options, Loaded loaded)
    : Decoder(path, options, loaded.tokenizer ? kTokenBytes * loaded.tokenizer->parts_->vocabulary.size() : 0),
      tokenizer_(std::move(loaded.tokenizer)),
      problem_(std::move(loaded.problem)) {}

const Tokenizer& Generator::tokenizer() const {
  if (!tokenizer_) std::rethrow_exception(problem_);
  return *tokenizer_;
}

TextStream Generator::start(TokenIds prompt, const Sampling& sampling, const std::vector<std::string>& stops) const {
  for (const std::string& stop : stops) {
    require(!stop.empty(), "a stop cannot be empty");
    unicode::check(stop);
  }
  Sampling own = sampling;
  own.stop_tokens = sampling.stop_tokens.value_or(stop_tokens());
  // Special tokens never show in the text.
  for (const std::string& stop : stops) {
    if (const int64_t id = tokenizer().parts_->vocabulary.find_added(stop); id >= 0) own.stop_tokens->push_back(id);
  }
  TokenStream tokens = stream_ids(prompt, own);
  return {tokenizer(), std::move(prompt), std::move(tokens), stops};
}

TextStream Generator::stream(std::string_view prompt, const Sampling& sampling,
                             const std::vector<std::string>& stops) const {
  require(!prompt.empty(), "the prompt is empty");
  return start(tokenizer().encode(prompt), sampling, stops);
}

TextStream Generator::chat(const std::vector<Message>& messages, const Sampling& sampling,
                           const std::vector<std::string>& stops) const {
  require(messages.empty() || !messages.back().content.empty(), "the prompt is empty");
  TokenIds prompt = tokenizer().encode_chat(messages);
  Sampling own = sampling;
  if (!own.stop_tokens) own.stop_tokens.emplace(stop_tokens()).push_back(ChatFormat(*tokenizer().parts_).end_of_turn());
  return start(std::move(prompt), own, stops);
}

std::string Generator::generate(std::string_view prompt, const Sampling& sampling,
                                const std::vector<std::string>& stops) const {
  TextStream pieces = stream(prompt, sampling, stops);
  std::string all;
  while (const std::optional<std::string> piece = pieces.next()) all += *piece;
  return all;
}

}  // namespace dunnock
