// The chat formats ChatML and Llama 3. A model's template is not run: it only tells which one it is.
#pragma once

#include "text/parts.h"

namespace dunnock {

class ChatFormat {
 public:
  // Throws if the model has no template, or another one.
  explicit ChatFormat(const Tokenizer::Parts& parts);

  TokenIds encode(std::vector<Message> messages, bool asks_reply) const;
  int64_t end_of_turn() const { return token(is_llama_ ? "<|eot_id|>" : "<|im_end|>"); }

 private:
  bool mentions(std::string_view characters) const { return parts_.chat_template.contains(characters); }
  int64_t token(std::string_view name) const;
  void add_system_message(std::vector<Message>& messages) const;

  const Tokenizer::Parts& parts_;
  bool is_llama_;
};

}  // namespace dunnock
