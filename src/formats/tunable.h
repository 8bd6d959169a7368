// A model in the form that is trained and adapted: ONNX, with named weights that can be changed or made inputs.
#pragma once

#include <map>
#include <set>

#include "dunnock/train.h"
#include "graph/constant.h"

namespace dunnock {

namespace onnx {
struct ModelProto;
}

using WeightValues = std::map<std::string, ConstantPtr>;

struct Weight {
  enum class Role : uint8_t {
    weight,
    bias,
    scalar,     // Likely a part of a formula, so it is trained only by its exact name.
    statistic,  // Of batch norm.
    quantized,
  };

  // True if the pattern matches its name or that of a node that reads it.
  bool matches(const std::string& glob) const;

  std::string name;
  ConstantPtr value;
  Role role;
  std::vector<std::string> nodes = {};
  Dims stored_order = {};  // The transpose that suits the kernels. Empty for none.
  bool is_new = false;     // Of a new head, or of LoRA.
};

// What is added to a model before it is trained.
struct Adaptation {
  int64_t head = 0;
  std::optional<Lora> lora;
  uint64_t seed = 0;
};

class Tunable {
 public:
  // `model` is_onnx. If it was made from `original`, only the weights that that names count.
  Tunable(const Model& model, const Model& original, const Adaptation& adaptation);

  // The same with any batch size. Nothing if it has that already. Throws if the graph does not allow it.
  std::optional<Tunable> with_open_batch() const;

  const std::vector<Weight>& weights() const { return weights_; }
  // For inference. `values` are fp32, and replace the weights of those names.
  Model with_values(const WeightValues& values, bool merges_lora = false) const;
  // The same, but the `parameters` are inputs, after the others. With `features`, those take the place of the others.
  Model with_inputs(const WeightValues& values, const std::vector<std::string>& parameters,
                    const std::vector<TensorInfo>& features = {}) const;
  // The last tensors that depend on neither `parameters` nor chance. Empty if no layer lies in front of them.
  std::vector<std::string> frozen_features(const std::vector<std::string>& parameters) const;

 private:
  void list_weights();
  onnx::ModelProto edited(const WeightValues& values, bool merges_lora) const;

  std::shared_ptr<const onnx::ModelProto> base_;  // With the new head, and without LoRA.
  std::string label_;
  Adaptation adaptation_;
  std::optional<std::set<std::string>> named_;
  std::set<std::string> new_names_;
  std::map<std::string, std::string> lora_targets_;  // From each node that gets a branch to its weight.
  std::vector<Weight> weights_;
};

}  // namespace dunnock
