#include "formats/onnx/editor.h"

#include "core/text.h"
#include "dunnock/error.h"
#include "eval/known.h"
#include "formats/onnx/graph_index.h"
#include "formats/onnx/importer.h"

namespace dunnock::onnx {

Editor::Editor(ModelProto start) : model(std::move(start)) {
  model.owners.push_back(strings_);
  note_names(model.graph);
}

void Editor::note_names(const GraphProto& graph) {
  for (const auto* ends : {&graph.inputs, &graph.outputs}) {
    for (const ValueInfoProto& value : *ends) taken_.insert(keep(value.info.name));
  }
  for (const TensorProto& tensor : graph.initializers) taken_.insert(tensor.name);
  for (const NodeProto& node : graph.nodes) {
    taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) note_names(*attribute.graph);
    }
  }
}

std::string_view Editor::fresh(std::string_view stem) {
  std::string name(stem);
  while (name.empty() || taken_.contains(name)) name += text("_{}", taken_.size());
  return *taken_.insert(keep(name)).first;
}

std::string_view Editor::constant(std::string_view stem, const ConstantPtr& value, int bits) {
  const bool is_packed = bits > 0 && bits < 8;
  return model.graph.initializers
      .emplace_back(TensorProto{fresh(stem), is_packed ? nullptr : value, 0, is_packed ? value : nullptr, bits})
      .name;
}

std::string_view Editor::integers(std::span<const int64_t> values) {
  return constant("list", Tensor::copy_of({DType::i64, {std::ssize(values)}}, std::as_bytes(values)));
}

std::string_view Editor::add(std::vector<NodeProto>& nodes, std::string_view op_type, Names inputs,
                             std::string_view stem, Attributes attributes) {
  const std::string_view name = fresh(stem);
  nodes.push_back({.name = name,
                   .op_type = op_type,
                   .inputs = std::move(inputs),
                   .outputs = {name},
                   .attributes = std::move(attributes)});
  return name;
}

void Editor::tidy() {
  GraphProto& graph = model.graph;
  const ModelIndex whole(model, false);
  const GraphIndex& index = whole.of(graph);
  std::vector<NodeProto> nodes;
  std::unordered_set<std::string_view> read;
  for (const ValueInfoProto& output : graph.outputs) read.insert(output.info.name);
  for (const GraphIndex::NodeEntry* entry : index.needed_nodes(index.outputs)) {
    for (const std::string_view name : names_read_by(nodes.emplace_back(*entry->proto))) read.insert(name);
  }
  std::unordered_set<std::string_view> stored;
  for (const TensorProto& tensor : graph.initializers) stored.insert(tensor.name);
  // Early files list their weights among the inputs, which makes other runtimes treat them as variable.
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) { return stored.contains(input.info.name); });
  model.ir_version = std::max<int64_t>(model.ir_version, 4);  // The first that lets them be left out.
  std::erase_if(graph.initializers, [&](const TensorProto& tensor) { return !read.contains(tensor.name); });
  graph.nodes = std::move(nodes);
}

ConstantPtr static_value(const ModelProto& model, std::string_view name) {
  Editor editor(model);
  editor.model.graph.inputs.clear();
  editor.model.graph.outputs = {{{std::string(name)}}};
  editor.tidy();
  Graph graph;
  Lowering lowering(graph);
  const std::string wanted(name);
  try {
    const Model part = model_of(editor.model, "");
    if (!part.source().initial_state().empty()) return nullptr;
    return constant_of(part.source().lower(lowering, {}, {&wanted, 1})[0]);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace dunnock::onnx
