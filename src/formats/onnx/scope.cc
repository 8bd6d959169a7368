#include "formats/onnx/scope.h"

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

int64_t Scope::opset(std::string_view domain) const {
  const auto found = setting_.opsets.find(domain);
  return found != setting_.opsets.end() ? found->second : 0;
}

const TensorProto* Scope::initializer(std::string_view name) const {
  const int tensor = index_.find(name);
  if (tensor < 0 || index_.tensors[tensor].producer >= 0) return nullptr;
  const TensorProto* own = index_.tensors[tensor].initializer;
  return own == nullptr && outer_ != nullptr ? outer_->initializer(name) : own;
}

void Scope::bind(int tensor, Value value) {
  if (tensor >= 0) values_[tensor] = value;
}

Value Scope::value_of(int tensor) {
  if (tensor < 0) return {};
  std::optional<Value>& value = values_[tensor];
  if (value) return *value;
  const GraphIndex::TensorEntry& entry = index_.tensors[tensor];
  if (entry.producer >= 0) unsupported("the output '{}' of its operator is not supported", entry.name);
  if (entry.initializer == nullptr) {
    const int outside = outer_ != nullptr ? outer_->index_.find(entry.name) : -1;
    require(outside >= 0, "nothing gives the tensor '{}'", entry.name);
    return lowering_.local(outer_->value_of(outside));
  }
  const ConstantPtr& constant = entry.initializer->codes_or_constant();
  if (!constant) unsupported("tensor '{}': {}", entry.name, unsupported_type(entry.initializer->element_type));
  return value.emplace(lowering_.graph().add_constant(constant));
}

Values Scope::lower(const std::vector<int>& wanted) {
  const std::vector<const GraphIndex::NodeEntry*> order = index_.needed_nodes(wanted);
  std::span<const GraphIndex::NodeEntry* const> rest = order;
  const Lowering::Frame frame(lowering_, [&](Values& live) {
    const auto list = [&](const std::vector<int>& tensors) {
      for (const int tensor : tensors) live.push_back(tensor >= 0 ? values_[tensor].value_or(Value()) : Value());
    };
    for (const GraphIndex::NodeEntry* entry : rest) list(entry->reads);
    list(wanted);
  });
  for (; !rest.empty(); rest = rest.subspan(1)) {
    const NodeProto& node = *rest[0]->proto;
    const auto place = [&] { return text("node '{}' ({})", node.name, node.op_type); };
    const bool has_references =
        std::ranges::any_of(node.attributes, [](const AttributeProto& a) { return !a.refers_to.empty(); });
    with_context(place,
                 [&] { has_references ? lower_node(*rest[0], with_arguments(node)) : lower_node(*rest[0], node); });
  }
  Values results;
  for (const int tensor : wanted) results.push_back(value_of(tensor));
  return results;
}

void Scope::lower_node(const GraphIndex::NodeEntry& entry, const NodeProto& node) {
  // A plug-in may have come after the file was opened.
  const Operator* known = entry.known != nullptr || entry.function != nullptr ? entry.known : find_operator(node);
  if (entry.function == nullptr && known == nullptr) unsupported("{}", node_problem(node));
  lowering_.set_origin(node.name);
  lowering_.count_node();
  Values operands(node.inputs.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = value_of(entry.reads[i]);
  const Values results = entry.function != nullptr ? call(*entry.function, node, operands)
                                                   : known->lower(Call(*this, node, std::move(operands)));
  for (size_t i = 0; i < std::min(entry.outputs.size(), results.size()); ++i) {
    if (results[i]) bind(entry.outputs[i], results[i]);
  }
}

// An attribute that refers to one that the caller left out is left out too.
NodeProto Scope::with_arguments(NodeProto node) const {
  for (AttributeProto& attribute : node.attributes) {
    const auto given = std::ranges::find(setting_.arguments, attribute.refers_to, &AttributeProto::name);
    if (attribute.refers_to.empty() || given == setting_.arguments.end()) continue;
    const std::string_view name = attribute.name;
    attribute = *given;
    attribute.name = name;
  }
  std::erase_if(node.attributes, [](const AttributeProto& attribute) { return !attribute.refers_to.empty(); });
  return node;
}

Values Scope::call(const FunctionProto& function, const NodeProto& node, const Values& operands) const {
  std::vector<AttributeProto> arguments = node.attributes;
  arguments.append_range(function.signature.attributes);
  Scope inner({setting_.model, function.opsets, setting_.run_number, arguments}, function.body, lowering_);
  for (size_t i = 0; i < function.body.inputs.size(); ++i) {
    inner.bind(inner.index_.inputs[i], i < operands.size() ? operands[i] : Value());
  }
  return inner.lower(inner.index_.outputs);
}

Values Scope::lower_nested(const GraphProto& graph, Lowering& lowering, const Values& arguments) {
  Scope inner(setting_, graph, lowering, this);
  require(arguments.size() <= graph.inputs.size(), "its graph takes {} input(s), but is given {}", graph.inputs.size(),
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) inner.bind(inner.index_.inputs[i], arguments[i]);
  return inner.lower(inner.index_.outputs);
}

}  // namespace dunnock::onnx
