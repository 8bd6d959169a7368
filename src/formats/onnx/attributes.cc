#include "formats/onnx/attributes.h"

#include <algorithm>

namespace dunnock::onnx {

AttributeProto int_attribute(std::string_view name, int64_t value) {
  return {.name = name, .type = AttributeType::integer, .ints = {value}};
}

AttributeProto ints_attribute(std::string_view name, std::span<const int64_t> values) {
  return {.name = name, .type = AttributeType::ints, .ints = {values.begin(), values.end()}};
}

AttributeProto float_attribute(std::string_view name, float value) {
  return {.name = name, .type = AttributeType::real, .floats = {value}};
}

AttributeProto string_attribute(std::string_view name, std::string_view value) {
  return {.name = name, .type = AttributeType::string, .strings = {value}};
}

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeProto::name);
  return found != node.attributes.end() ? &*found : nullptr;
}

void erase_attribute(NodeProto& node, std::string_view name) {
  std::erase_if(node.attributes, [&](const AttributeProto& attribute) { return attribute.name == name; });
}

int64_t int_attribute_or(const NodeProto& node, std::string_view name, int64_t fallback) {
  const AttributeProto* found = find_attribute(node, name);
  return found != nullptr && !found->ints.empty() ? found->ints[0] : fallback;
}

float float_attribute_or(const NodeProto& node, std::string_view name, float fallback) {
  const AttributeProto* found = find_attribute(node, name);
  return found != nullptr && !found->floats.empty() ? found->floats[0] : fallback;
}

std::string_view string_attribute_or(const NodeProto& node, std::string_view name, std::string_view fallback) {
  const AttributeProto* found = find_attribute(node, name);
  return found != nullptr && !found->strings.empty() ? found->strings[0] : fallback;
}

bool is_one_of(const NodeProto& node, std::span<const std::string_view> op_types) {
  return node.domain.empty() && std::ranges::contains(op_types, node.op_type);
}

Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const NodeProto& inner : attribute.graph->nodes) names.append_range(names_read_by(inner));
    for (const ValueInfoProto& output : attribute.graph->outputs) names.emplace_back(output.info.name);
  }
  return names;
}

}  // namespace dunnock::onnx
