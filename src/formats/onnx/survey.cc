#include "formats/onnx/survey.h"

#include "core/element.h"
#include "formats/onnx/operator.h"

#include <set>

namespace dunnock::onnx {

Survey::Survey(const ModelProto& model, const ProtoProbe& probe, bool (*is_of_interest)(const NodeProto&)) {
  const GraphProto& graph = model.graph;
  for (const TensorProto& tensor : graph.initializers) {
    if (tensor.constant && tensor.constant->type().dtype == DType::f32) weights_[tensor.name] = tensor.constant;
  }
  std::unordered_set<std::string_view> inputs;
  for (const ValueInfoProto& input : graph.inputs) inputs.insert(input.info.name);
  std::set<std::string_view> wanted;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read_by(node)) {
      if (inputs.contains(name)) computed_.insert(name);
      if (computed_.contains(name)) computed_.insert(node.outputs.begin(), node.outputs.end());
    }
    if (is_random(node)) computed_.insert(node.outputs.begin(), node.outputs.end());
    if (!is_of_interest(node)) continue;
    wanted.insert(node.inputs.begin(), node.inputs.end());
    wanted.insert(node.outputs.at(0));
  }
  std::erase_if(wanted, [&](std::string_view name) { return name.empty() || weights_.contains(name); });
  if (wanted.empty()) return;
  const std::vector<Tensor> seen = probe(model, {wanted.begin(), wanted.end()});
  auto tensor = seen.begin();
  for (const std::string_view name : wanted) {
    types_[name] = tensor->type();
    if (is_static(name) && tensor->dtype() == DType::f32) weights_[name] = Constant::of(*tensor);
    if (tensor->dtype() == DType::f32 && tensor->elements() <= Dims::kCapacity) short_vectors_[name] = *tensor;
    ++tensor;
  }
}

int Survey::rank_of(std::string_view name) const {
  return types_.contains(name) ? types_.at(name).shape.size() : -1;
}

DType Survey::dtype_of(std::string_view name) const {
  const auto found = types_.find(name);
  return found != types_.end() ? found->second.dtype : DType::f32;
}

std::vector<double> Survey::numbers_in(std::string_view name) const {
  if (short_vectors_.contains(name)) return to_vector<double>(short_vectors_.at(name));
  return weights(name) ? to_vector<double>(weights(name)->get()) : std::vector<double>();
}

bool Survey::is_activation(std::string_view name) const {
  return !is_static(name) && types_.contains(name) && types_.at(name).dtype == DType::f32;
}

ConstantPtr Survey::weights(std::string_view name) const {
  return weights_.contains(name) ? weights_.at(name) : nullptr;
}

Readers::Readers(const GraphProto& graph) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : names_read_by(graph.nodes[i])) {
      const auto [entry, is_first] = readers_.emplace(name, i);
      if (!is_first) entry->second.reset();
    }
  }
  for (const ValueInfoProto& output : graph.outputs) readers_.erase(output.info.name);
}

std::optional<size_t> Readers::sole(std::string_view name) const {
  return readers_.contains(name) ? readers_.at(name) : std::nullopt;
}

}  // namespace dunnock::onnx
