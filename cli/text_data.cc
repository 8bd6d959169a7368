#include "text_data.h"

#include <iostream>
#include <sstream>

#include "core/check.h"
#include "core/file_bytes.h"
#include "core/integer.h"
#include "core/settings.h"
#include "inputs.h"
#include "text/unicode.h"

namespace dunnock::cli {
namespace {

// Only the assistant's turns count.
Example of_chat(const std::vector<Settings>& turns, const Tokenizer& tokenizer) {
  std::vector<Message> messages;
  std::vector<Range> replies;
  for (const Settings& turn : turns) {
    const Message message = {turn.word("role"), turn.word("content")};
    if (message.role != "assistant") {
      messages.push_back(message);
      continue;
    }
    // A reply that opens the chat starts where it differs from an empty one.
    const bool opens = messages.empty();
    if (opens) messages.push_back({message.role, ""});
    const TokenIds before = tokenizer.encode_chat(messages, !opens);
    (opens ? messages[0] : messages.emplace_back()) = message;
    const TokenIds after = tokenizer.encode_chat(messages, false);
    replies.push_back(
        {opens ? std::ranges::mismatch(after, before).in1 - after.begin() : std::ssize(before), std::ssize(after)});
  }
  require(!replies.empty(), "the chat has no turn of the assistant");
  Example example = {tokenizer.encode_chat(messages, false)};
  example.labels.assign(example.ids.size(), Example::kIgnored);
  for (const Range reply : replies) {
    for (int64_t i = reply.begin; i < reply.end; ++i) example.labels[i] = example.ids[i];
  }
  return example;
}

Example of_record(const Settings& record, const Tokenizer& tokenizer) {
  if (record.has("messages")) return of_chat(record.tables("messages"), tokenizer);
  const bool has_prompt = record.has("prompt") && record.has("completion");
  require(has_prompt || record.has("text"),
          R"(a record needs "text", or "prompt" and "completion", or "messages"; this has {})", join(record.keys()));
  Example example = {
      tokenizer.encode(has_prompt ? record.word("prompt") + record.word("completion") : record.word("text"))};
  if (!example.ids.empty() && example.ids.back() != tokenizer.end_token()) example.ids.push_back(tokenizer.end_token());
  example.labels = example.ids;
  if (has_prompt)
    std::fill(example.labels.begin(),
              std::ranges::mismatch(example.labels, tokenizer.encode(record.word("prompt"))).in1, Example::kIgnored);
  return example;
}

// Each piece starts with the last token of the one before, so that every token is predicted once.
void add_pieces(const Example& whole, int64_t length, std::vector<Example>& examples) {
  for (int64_t first = 0; first + 1 < std::ssize(whole.ids); first += length - 1) {
    const auto cut = [&](const TokenIds& all) {
      return TokenIds(all.begin() + first, all.begin() + std::min(first + length, std::ssize(all)));
    };
    Example piece = {cut(whole.ids), cut(whole.labels)};
    if (std::any_of(piece.labels.begin() + 1, piece.labels.end(),
                    [](int64_t label) { return label != Example::kIgnored; }))
      examples.push_back(std::move(piece));
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  const auto read = [&] {
    const std::string bytes = path == "-" ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                                          : std::string(FileBytes::map(path).view());
    require(!bytes.contains('\0'), "it is not UTF-8 text; save it as UTF-8");
    unicode::check(bytes);
    std::string plain;
    for (size_t i = bytes.starts_with("\ufeff") ? 3 : 0; i < bytes.size(); ++i) {
      if (bytes[i] != '\r' || bytes[i + 1] != '\n') plain += bytes[i] == '\r' ? '\n' : bytes[i];
    }
    return plain;
  };
  return with_context([&] { return path.string(); }, read);
}

std::vector<Example> read_examples(const std::filesystem::path& path, const Tokenizer& tokenizer, int64_t length) {
  std::string content = read_text(path);
  const std::string extension = lower_case(path.extension());
  std::vector<Example> examples;
  if (!extension.contains("json")) {
    const TokenIds ids = tokenizer.encode(content);
    add_pieces({ids, ids}, length, examples);
  } else {
    std::istringstream lines(std::move(content));
    int64_t number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
      if (line.find_first_not_of(" \t") == std::string::npos) continue;
      const auto place = [&] { return text("{}, line {}", path.string(), number); };
      const Settings record = with_context([&] { return place() + ": each line must be one record"; },
                                           [&] { return Settings::parse(line); });
      add_pieces(with_context(place, [&] { return of_record(record, tokenizer); }), length, examples);
    }
  }
  require(!examples.empty(), "{}: it has no text to learn from", path.string());
  return examples;
}

}  // namespace dunnock::cli
