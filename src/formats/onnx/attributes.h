// Makes and reads the attributes of ONNX nodes.
#pragma once

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

using Names = std::vector<std::string_view>;
using Attributes = std::vector<AttributeProto>;

AttributeProto int_attribute(std::string_view name, int64_t value);
AttributeProto ints_attribute(std::string_view name, std::span<const int64_t> values);
AttributeProto float_attribute(std::string_view name, float value);
AttributeProto string_attribute(std::string_view name, std::string_view value);

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name);
void erase_attribute(NodeProto& node, std::string_view name);
int64_t int_attribute_or(const NodeProto& node, std::string_view name, int64_t fallback);
float float_attribute_or(const NodeProto& node, std::string_view name, float fallback);
std::string_view string_attribute_or(const NodeProto& node, std::string_view name, std::string_view fallback);
// Only in the default domain.
bool is_one_of(const NodeProto& node, std::span<const std::string_view> op_types);

// The node's inputs, and all that its graphs mention.
Names names_read_by(const NodeProto& node);

}  // namespace dunnock::onnx
