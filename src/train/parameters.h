// The weights that training changes, with what the optimiser keeps for each.
#pragma once

#include "formats/tunable.h"

namespace dunnock {

struct Parameter {
  // Between the layout of the model's file and ours. The first copies.
  Tensor to_file(const Tensor& stored) const;
  void from_file(const Tensor& given, const Tensor& stored) const;

  std::string name;
  Shape shape;  // In the file.
  Dims order;   // Our layout is the file's, transposed by this.
  Tensor value;
  bool is_trained;  // Otherwise it is a running statistic.
  std::vector<Tensor> moments = {};
  Tensor gradient_sum = {};  // With accumulation.
};

// Throws if a glob matches nothing that can be trained.
std::vector<Parameter> choose_parameters(const Tunable& model, const TrainerOptions& options, bool has_live_batch_norm,
                                         size_t moments);

}  // namespace dunnock
