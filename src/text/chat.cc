#include "text/chat.h"

#include <ctime>
#include <iomanip>
#include <sstream>

#include "core/check.h"

namespace dunnock {
namespace {

std::string trimmed(std::string_view characters) {
  static const unicode::Pattern words(R"((?s)\S(?:.*\S)?)");
  std::string result;
  words.split(characters, [&](std::string_view piece, bool is_match) { result += is_match ? piece : ""; });
  return result;
}

std::string today() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::ostringstream date;
  date.imbue(std::locale::classic());
  date << std::put_time(localtime_r(&now, &parts), "%d %b %Y");
  return date.str();
}

}  // namespace

ChatFormat::ChatFormat(const Tokenizer::Parts& parts) : parts_(parts), is_llama_(mentions("<|start_header_id|>")) {
  require(!parts.chat_template.empty(), "it has no chat template, so it can only continue a prompt");
  if (is_llama_ || (mentions("<|im_start|>") && !mentions("<|im_sep|>"))) return;
  unsupported(
      "its chat template '{:.60}...' is not supported; ChatML and Llama 3 are. Write the prompt out in its format",
      parts.chat_template);
}

int64_t ChatFormat::token(std::string_view name) const {
  const int64_t id = parts_.vocabulary.find_added(name);
  require(id >= 0, "its chat template needs the token {}, which it lacks", name);
  return id;
}

// What the template says before the first turn, unless the caller has a system message.
void ChatFormat::add_system_message(std::vector<Message>& messages) const {
  const bool has_own = messages[0].role == "system";
  if (is_llama_ && mentions("Cutting Knowledge Date: December 2023")) {
    if (!has_own) messages.insert(messages.begin(), {"system", ""});
    messages[0].content.insert(0, text("Cutting Knowledge Date: December 2023\nToday Date: {}\n\n",
                                       mentions("strftime_now") ? today() : "26 Jul 2024"));
  }
  if (is_llama_ || has_own) return;
  static const unicode::Pattern usual(R"(<\|im_start\|>system(?:\n|\\n)\K[^'"{}<]+(?=<\|im_end\|>))");
  unicode::check(parts_.chat_template);
  usual.split(parts_.chat_template, [&](std::string_view piece, bool is_match) {
    if (is_match && messages[0].role != "system") messages.insert(messages.begin(), {"system", std::string(piece)});
  });
}

TokenIds ChatFormat::encode(std::vector<Message> messages, bool asks_reply) const {
  require(!messages.empty(), "the chat has no messages");
  for (Message& message : messages) {
    require(message.role == "system" || message.role == "user" || message.role == "assistant",
            "a message's role is system, user or assistant, not '{}'", message.role);
    unicode::check(message.content);
    if (is_llama_) message.content = trimmed(message.content);
  }
  add_system_message(messages);
  TokenIds ids = is_llama_ ? TokenIds{token("<|begin_of_text|>")} : TokenIds();
  const auto open_turn = [&](const Message& message) {
    ids.push_back(token(is_llama_ ? "<|start_header_id|>" : "<|im_start|>"));
    if (!is_llama_) return parts_.encode(message.role + "\n" + message.content, false, ids);
    parts_.encode(message.role, false, ids);
    ids.push_back(token("<|end_header_id|>"));
    parts_.encode("\n\n" + message.content, false, ids);
  };
  for (const Message& message : messages) {
    open_turn(message);
    ids.push_back(end_of_turn());
    if (!is_llama_) parts_.encode("\n", false, ids);
  }
  if (asks_reply) open_turn({"assistant", ""});
  return ids;
}

}  // namespace dunnock
