// Continues sequences of token ids with a language model. dunnock/generator.h adds text.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/report.h"

#pragma GCC visibility push(default)
namespace dunnock {

using TokenIds = std::vector<int64_t>;

struct GeneratorOptions {
  int threads = 0;
  std::vector<std::string> backends = {"cpu"};
  // The most positions of a prompt and its answer. 0 for the model's own, or under a budget, for as many as fit a
  // quarter of it.
  int64_t context = 0;
  std::string quantize = {};           // "q8_0" or "q4_0" narrows float weights as they are loaded.
  std::filesystem::path adapter = {};  // LoRA in PEFT's format: its folder, or its safetensors file.
  // As in SessionOptions.
  std::optional<int64_t> memory_budget = std::nullopt;
  std::filesystem::path cache_dir = {};
  std::filesystem::path swap_dir = {};
  bool strict = false;
};

// The steps come in the order, and have the formulas, of Hugging Face's transformers.
struct Sampling {
  int64_t max_tokens = 256;
  double temperature = 0;  // 0 takes the likeliest token.
  int64_t top_k = 0;       // 0 for all.
  double top_p = 1;
  double repetition_penalty = 1;                       // For the tokens of the prompt too.
  std::optional<uint64_t> seed = std::nullopt;         // By default a new one each time.
  std::optional<TokenIds> stop_tokens = std::nullopt;  // By default the model's.
};

// Gives the new tokens one at a time. It shares its decoder's memory, and may outlive it.
class TokenStream {
 public:
  TokenStream(TokenStream&&) noexcept;
  TokenStream& operator=(TokenStream&&) noexcept;
  ~TokenStream();

  // A stop token is the last one.
  std::optional<int64_t> next();
  // Empty while there is more. Then "stop", "max_tokens" or "context".
  std::string_view end_reason() const;

 private:
  friend class Decoder;
  struct [[gnu::visibility("hidden")]] State;
  explicit TokenStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// It keeps the keys and values of the last sequence, and computes only what follows the prefix that the next one shares
// with it. Calls from several threads take turns.
class Decoder {
 public:
  // From a Hugging Face folder or a GGUF file.
  explicit Decoder(const std::filesystem::path& path, const GeneratorOptions& options = {});

  int64_t context() const;
  int64_t vocabulary() const;
  const TokenIds& stop_tokens() const;
  int threads() const;

  TokenStream stream_ids(std::span<const int64_t> prompt, const Sampling& sampling = {}) const;
  // The new tokens.
  TokenIds generate_ids(const TokenIds& prompt, const Sampling& sampling = {}) const;
  // The scores of the next token after each position from `first` on, as float32 [positions, vocabulary].
  Tensor logits(std::span<const int64_t> ids, int64_t first = 0) const;

  // Forgets the last sequence.
  void reset() const;
  // Takes this adapter in place of the last one, or with an empty path, none.
  void set_adapter(const std::filesystem::path& path) const;

  // So far.
  int64_t plans_made() const;
  int64_t positions_computed() const;
  // Of the plan that took the most so far, with the whole cache.
  MemoryReport memory() const;
  // Times each kernel for a chunk of so many positions, which follows `past` others.
  std::vector<KernelRecord> profile(int64_t positions = 1, int64_t past = 0, int repeats = 10) const;

 protected:
  // `other_bytes` count against the budget.
  Decoder(const std::filesystem::path& path, const GeneratorOptions& options, int64_t other_bytes);

 private:
  friend class TokenStream;
  class [[gnu::visibility("hidden")]] Core;
  std::shared_ptr<Core> core_;
};

}  // namespace dunnock
#pragma GCC visibility pop
