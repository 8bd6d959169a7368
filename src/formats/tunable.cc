#include "formats/tunable.h"

#include "core/check.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/tuning.h"

namespace dunnock {

bool Weight::matches(const std::string& glob) const {
  const auto fits = [&](const std::string& candidate) { return matches_glob(candidate, glob); };
  return fits(name) || std::ranges::any_of(nodes, fits);
}

Tunable::Tunable(const Model& model, const Model& original, const Adaptation& adaptation)
    : label_(original.source().label), adaptation_(adaptation) {
  if (&model.source() != &original.source()) {
    named_.emplace();
    for (const auto& [name, value] : original.source().stored_tensors()) named_->insert(name);
  }
  onnx::Editor editor(*onnx::proto_of(model.source()));
  onnx::normalize_weights(editor);
  if (adaptation.head > 0) {
    for (const std::string& name : onnx::replace_head(editor, adaptation.head, adaptation.seed))
      new_names_.insert(name);
  }
  base_ = std::make_shared<onnx::ModelProto>(std::move(editor.model));
  list_weights();
  if (!adaptation.lora) return;
  std::vector<Weight> old = weights_;
  std::erase_if(old, [](const Weight& weight) { return weight.is_new; });
  lora_targets_ = onnx::find_lora_targets(base_->graph, old, *adaptation.lora);
  for (const auto& [node, weight] : lora_targets_) new_names_.insert({weight + ".lora_A", weight + ".lora_B"});
  list_weights();
}

void Tunable::list_weights() {
  weights_ = onnx::find_weights(edited({}, false).graph);
  for (Weight& weight : weights_) weight.is_new = new_names_.contains(weight.name);
  std::erase_if(weights_,
                [&](const Weight& weight) { return named_ && !named_->contains(weight.name) && !weight.is_new; });
}

std::optional<Tunable> Tunable::with_open_batch() const {
  onnx::Editor editor(*base_);
  if (!onnx::open_batch(editor)) return std::nullopt;
  Tunable opened = *this;
  opened.base_ = std::make_shared<onnx::ModelProto>(std::move(editor.model));
  return opened;
}

onnx::ModelProto Tunable::edited(const WeightValues& values, bool merges_lora) const {
  onnx::Editor editor(*base_);
  if (adaptation_.lora && !merges_lora)
    onnx::add_lora(editor, lora_targets_, *adaptation_.lora, adaptation_.seed, nullptr);
  for (const auto& [name, value] : values) onnx::set_weight(editor, name, value);
  if (adaptation_.lora && merges_lora)
    onnx::add_lora(editor, lora_targets_, *adaptation_.lora, adaptation_.seed, &values);
  return std::move(editor.model);
}

Model Tunable::with_values(const WeightValues& values, bool merges_lora) const {
  return onnx::model_of(edited(values, merges_lora), label_);
}

Model Tunable::with_inputs(const WeightValues& values, const std::vector<std::string>& parameters,
                           const std::vector<TensorInfo>& features) const {
  onnx::Editor editor(edited(values, false));
  onnx::GraphProto& graph = editor.model.graph;
  if (!features.empty()) graph.inputs.clear();
  for (const TensorInfo& feature : features) {
    graph.inputs.push_back({feature});
    for (onnx::NodeProto& node : graph.nodes)
      std::ranges::replace(node.outputs, std::string_view(feature.name), std::string_view());
  }
  for (const std::string& name : parameters) {
    const ConstantPtr first = std::ranges::find(weights_, name, &Weight::name)->value;
    // Only its type counts.
    onnx::set_weight(editor, name,
                     std::make_shared<Constant>(Tensor({DType::f32, first->type().shape}, nullptr), Digest()));
    std::erase_if(graph.initializers, [&](const onnx::TensorProto& tensor) { return tensor.name == name; });
    graph.inputs.push_back({{name, DType::f32, first->type().shape}});
  }
  return onnx::model_of(std::move(editor.model), label_);
}

std::vector<std::string> Tunable::frozen_features(const std::vector<std::string>& parameters) const {
  return onnx::frozen_features(edited({}, false).graph, parameters);
}

}  // namespace dunnock
