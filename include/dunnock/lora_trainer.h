// Fits LoRA adapters to a language model, over its float or quantised weights.
#pragma once

#include "dunnock/decoder.h"
#include "dunnock/train.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct LoraTrainerOptions {
  // A target is a glob on a layer's name in Hugging Face's files, or the end of that name, such as "q_proj".
  Lora lora = {};
  Optimizer optimizer = Adam();
  Schedule schedule = {};  // "linear" and "cosine" need their `steps`.
  double clip_norm = 0;
  uint64_t seed = 0;
  int threads = 0;
  // As in GeneratorOptions.
  std::string quantize = {};
  std::optional<int64_t> memory_budget = std::nullopt;
  std::filesystem::path swap_dir = {};
};

// Each token but the first is predicted from those before it.
struct Example {
  static constexpr int64_t kIgnored = -100;

  TokenIds ids;
  TokenIds labels = {};  // As in transformers: the ids, with kIgnored for those that do not count. Empty if all do.
};

// The examples of a batch run one after another, so memory follows from the longest alone. Calls from several threads
// take turns, and one that throws changes nothing.
class LoraTrainer {
 public:
  // From a Hugging Face folder or a GGUF file.
  explicit LoraTrainer(const std::filesystem::path& path, const LoraTrainerOptions& options = {});
  LoraTrainer(LoraTrainer&&) noexcept;
  LoraTrainer& operator=(LoraTrainer&&) noexcept;
  ~LoraTrainer();

  // Returns the mean loss of the tokens that count, before the update.
  double step(const std::vector<Example>& batch);
  double evaluate(const std::vector<Example>& examples);
  int64_t steps() const;
  // Of the next update.
  double learning_rate() const;
  int64_t context() const;
  // The names of the layers that have factors.
  std::vector<std::string> targets() const;

  // What a step would take, whose longest example has so many tokens.
  MemoryReport memory(int64_t length);
  // Times each kernel for one such example. It changes nothing.
  std::vector<KernelRecord> profile(int64_t length, int repeats = 3);

  // Copies of the factors, by their names in an adapter. The second takes any of them.
  NamedTensors weights() const;
  void set_weights(const NamedTensors& weights);

  // Writes adapter_model.safetensors and adapter_config.json, which PEFT loads too.
  void save_adapter(const std::filesystem::path& folder) const;
  // A checkpoint is an adapter with the optimiser's state, and a note of the caller's.
  void save(const std::filesystem::path& path, const std::string& note = "") const;
  // Takes either, and returns the note.
  std::string load(const std::filesystem::path& path);

 private:
  class [[gnu::visibility("hidden")]] Core;
  std::unique_ptr<Core> core_;
};

}  // namespace dunnock
#pragma GCC visibility pop
