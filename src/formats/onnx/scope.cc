#include "formats/onnx/scope.h"

#include "formats/onnx/operator.h"

namespace dunnock::onnx {

int64_t Scope::opset(std::string_view domain) const {
  const auto found = setting_.opsets.find(domain);
  return found != setting_.opsets.end() ? found->second : 0;
}

Value Scope::value_of(std::string_view name) {
  if (name.empty()) return {};
  if (const auto bound = values_.find(name); bound != values_.end()) return bound->second;
  const auto stored = index_.initializers.find(name);
  if (stored == index_.initializers.end()) {
    require(outer_, "nothing gives the tensor '{}'", name);
    return lowering_.local(outer_->value_of(name));
  }
  if (!stored->second->constant) unsupported("tensor '{}': {}", name, unsupported_type(stored->second->element_type));
  return values_[name] = lowering_.graph().add_constant(stored->second->constant);
}

Values Scope::lower(const GraphIndex::Names& wanted) {
  const std::vector<const NodeProto*> order = index_.needed_nodes(wanted);
  std::span<const NodeProto* const> rest = order;
  const Lowering::Frame frame(lowering_, [&](Values& live) {
    const auto list = [&](const GraphIndex::Names& names) {
      for (const std::string_view name : names) {
        if (const auto bound = values_.find(name); bound != values_.end()) live.push_back(bound->second);
      }
    };
    for (const NodeProto* node : rest) list(index_.reads(*node));
    list(wanted);
  });
  values_.reserve(order.size() + index_.initializers.size());
  for (; !rest.empty(); rest = rest.subspan(1)) {
    const NodeProto& node = *rest[0];
    const auto place = [&] { return text("node '{}' ({})", node.name, node.op_type); };
    const bool has_references =
        std::ranges::any_of(node.attributes, [](const AttributeProto& a) { return !a.refers_to.empty(); });
    with_context(place, [&] { has_references ? lower_node(with_arguments(node)) : lower_node(node); });
  }
  Values results;
  for (const std::string_view name : wanted) results.push_back(value_of(name));
  return results;
}

void Scope::lower_node(const NodeProto& node) {
  lowering_.set_origin(node.name);
  lowering_.count_node();
  Values operands;
  operands.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) operands.push_back(value_of(name));
  const FunctionProto* function = setting_.model.function_for(node);
  const Operator* known = find_operator(node);
  if (function == nullptr && known == nullptr) unsupported("{}", node_problem(node));
  const Values results =
      function != nullptr ? call(*function, node, operands) : known->lower(Call(*this, node, std::move(operands)));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i]) unsupported("output {} is not supported", i);
    values_[node.outputs[i]] = results[i];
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
  std::ranges::copy(function.signature.attributes, std::back_inserter(arguments));
  Scope inner({setting_.model, function.opsets, setting_.run_number, arguments}, function.body, lowering_);
  for (size_t i = 0; i < function.body.inputs.size(); ++i) {
    inner.bind(function.body.inputs[i].info.name, i < operands.size() ? operands[i] : Value());
  }
  return inner.lower(inner.index_.outputs);
}

Values Scope::lower_nested(const GraphProto& graph, Lowering& lowering, const Values& arguments) {
  Scope inner(setting_, graph, lowering, this);
  require(arguments.size() <= graph.inputs.size(), "its graph takes {} input(s), but is given {}", graph.inputs.size(),
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) inner.bind(graph.inputs[i].info.name, arguments[i]);
  return inner.lower(inner.index_.outputs);
}

}  // namespace dunnock::onnx
