// The factors that a LoraTrainer trains, with their gradients and the optimiser's moments.
#pragma once

#include "dunnock/lora_trainer.h"
#include "generate/lora_adapter.h"
#include "ops/update.h"

namespace dunnock {

class LoraFactors {
 public:
  // Each is one vector for all factors, so that an update is one kernel.
  enum Part : uint8_t { kValues, kSums, kFirstMoment };

  // `types` are those of A and B for each target.
  LoraFactors(std::vector<const Linear*> targets, Types types, const Lora& lora, const UpdateAttributes& update,
              uint64_t seed);

  const std::vector<Tensor>& parts() const { return parts_; }
  // These two share the memory of the part.
  std::vector<Tensor> views_of(size_t part) const;
  NamedTensors named_views(size_t part = kValues) const;
  LoraAdapter adapter() const;

  void save(const std::filesystem::path& path, const std::string& note) const;
  // Returns the note. Nothing changes until all is checked.
  std::string load(const std::filesystem::path& path, const LanguageModel& model);

  int64_t steps = 0;

 private:
  NamedTensors moments() const;

  std::vector<const Linear*> targets_;
  Types types_;
  Lora lora_;
  UpdateAttributes update_;
  std::vector<Tensor> parts_;
};

}  // namespace dunnock
