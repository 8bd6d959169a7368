// What stands behind a Decoder: the cache of keys and values, and a plan for each size of chunk.
#pragma once

#include <mutex>

#include "core/check.h"
#include "dunnock/decoder.h"
#include "generate/lora_adapter.h"
#include "runtime/planner.h"

namespace dunnock {

class Decoder::Core {
 public:
  // `other_bytes` count against the budget.
  Core(std::shared_ptr<const LanguageModel> loaded, const GeneratorOptions& options, int64_t other_bytes);

  // Puts the model's name in front of any error, and waits for other callers.
  template <class Work>
  auto guarded(Work work) {
    const std::lock_guard lock(mutex_);
    return with_context([&] { return model->label; }, work);
  }

  void check(std::span<const int64_t> ids) const;
  // Valid until the next call.
  std::span<float> scores_after(std::span<const int64_t> ids);
  Tensor logits(std::span<const int64_t> ids, int64_t first);
  std::vector<KernelRecord> profile(int64_t positions, int64_t past, int repeats);
  void set_adapter(const std::filesystem::path& path);

  const std::shared_ptr<const LanguageModel> model;
  Planner planner;
  int64_t context;  // Fixed once it is constructed.
  TokenIds cached;  // Those whose keys and values are there.
  int64_t plans_made = 0;
  int64_t positions_computed = 0;
  MemoryReport memory;

 private:
  enum Argument : uint8_t { kEmbeddings, kTurns, kSpan, kLastRow, kFirstCache };

  struct Size {
    int64_t rows;
    bool scores_all;  // Otherwise only its last position.
    auto operator<=>(const Size&) const = default;
  };
  struct Chunk {
    Plan plan;
    std::vector<Tensor> arguments;
    Tensor scores;
  };

  void fit_budget(bool may_shorten);
  int64_t rows_for(int64_t positions, bool scores_all) const;
  Types inputs_for(Size size) const;
  PlanRequest request_for(Size size);
  Chunk& chunk_for(Size size);
  void keep_shared(std::span<const int64_t> ids);
  const Tensor& extend(std::span<const int64_t> ids, Size size, double* seconds = nullptr);

  std::mutex mutex_;
  LoraAdapter adapter_;
  int64_t other_bytes_;
  std::vector<Tensor> caches_;  // Keys and values by turns.
  Tensor stored_row_;
  std::map<Size, Chunk> chunks_;
};

}  // namespace dunnock
