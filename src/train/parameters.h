// The weights that training changes, with what the optimiser keeps for each.
#pragma once

#include "formats/tunable.h"

namespace dunnock {

class StateMemory;

struct Parameter {
  // Between the layout of the model's file and ours. The first reads `stored` only when its elements are asked for.
  ConstantPtr to_file(const Tensor& stored) const;
  void from_file(const Tensor& given, const Tensor& stored) const;
  // The value, and all that is kept for it so far.
  std::vector<Tensor*> tensors();

  std::string name;
  Shape shape;  // In the file.
  Dims order;   // Our layout is the file's, transposed by this.
  Tensor value;
  bool is_trained;  // Otherwise it is a running statistic.
  std::vector<Tensor> moments = {};
  std::optional<Tensor> gradient_sum = {};  // With accumulation or micro-batches.
  std::optional<Tensor> best = {};          // The value after the best epoch.
  const StateMemory* memory = nullptr;      // It holds these tensors.
};

// Throws if a glob matches nothing that can be trained. Their tensors have types, but no memory yet.
std::vector<Parameter> choose_parameters(const Tunable& model, const TrainerOptions& options, bool has_live_batch_norm,
                                         size_t moments);

}  // namespace dunnock
