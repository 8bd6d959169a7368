// Turns a model, its losses and an optimiser into one plan, for one set of input types.
#pragma once

#include "runtime/planner.h"
#include "train/optimizer.h"
#include "train/parameters.h"

namespace dunnock {

enum class Purpose : uint8_t { predict, evaluate, gradients, step };

// The scalars that a trainer sets before each step.
struct Controls {
  Tensor random_step = Tensor::zeros({DType::i64, {2}});  // And the micro-batch. See Random.
  Tensor rates = Tensor::zeros({DType::f32, {Update::kRates}});
  Tensor loss_scale = Tensor::zeros({DType::f32, {}});
  Tensor gradient_factor = Tensor::zeros({DType::f32, {}});  // NaN while gradients accumulate.
  Tensor keeps_sums = Tensor::zeros({DType::f32, {}});       // 0 on the first step of an update.
  std::vector<Tensor> shares;                                // For each loss, that of the micro-batch.
};

// All that stays the same from plan to plan.
struct StepRecipe {
  TrainerOptions options;
  UpdateAttributes update;
  bool has_live_batch_norm;
  std::vector<Parameter> parameters;
  Controls controls = {};
};

// How the tensors of a trainer meet the graph of a step.
struct StepBinding {
  // The first results of all but a prediction. `kNorm` is of all gradients together, or 0 if nothing needs it.
  // The last result of a step is NaN if a gradient is not finite, and 0 otherwise.
  enum Scalar : uint8_t { kLoss, kCorrect, kCounted, kNorm, kScalars };

  // Fills `graph` for one of `parts` micro-batches, which have the types of `batch`. `model` takes the batch's inputs
  // and then the parameters. `names` are those of the gradients that are wanted.
  static StepBinding build(Graph& graph, const StepRecipe& recipe, const Model& model, Purpose purpose,
                           const Batch& batch, int64_t parts, const std::vector<std::string>& names);

  std::vector<Tensor> arguments;  // The batch's inputs and labels take the first places.
  std::vector<int64_t> classes;   // For each label. See LossTerm.
};

struct StepPlan : FittedPlan, StepBinding {
  std::vector<Tensor> results = {};
};

}  // namespace dunnock
