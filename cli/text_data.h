// Text files, and the examples for a language model that they hold.
#pragma once

#include "dunnock/generator.h"
#include "dunnock/lora_trainer.h"

namespace dunnock::cli {

// Without a byte order mark, and with plain line ends. "-" is standard input. Errors name the file.
std::string read_text(const std::filesystem::path& path);

// From plain text, or JSON Lines. Whatever is longer than `length` tokens goes on in another example.
std::vector<Example> read_examples(const std::filesystem::path& path, const Tokenizer& tokenizer, int64_t length);

}  // namespace dunnock::cli
