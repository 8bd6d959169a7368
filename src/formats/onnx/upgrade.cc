// Most new versions of an operator only add types or options. These are the ones that change what a node has to say.
#include "formats/onnx/upgrade.h"

#include <utility>

#include "core/check.h"

namespace dunnock::onnx {
namespace {

// An attribute that became an input.
struct MovedAttribute {
  std::string_view op_type;
  int64_t version;
  std::string_view name;
  size_t input;
};

constexpr MovedAttribute kMovedAttributes[] = {
    // clang-format off
    {"Upsample", 9, "scales", 1}, {"Slice", 10, "starts", 1}, {"Slice", 10, "ends", 2}, {"Slice", 10, "axes", 3},
    {"TopK", 10, "k", 1}, {"Clip", 11, "min", 1}, {"Clip", 11, "max", 2}, {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2}, {"Dropout", 12, "ratio", 1}, {"ReduceSum", 13, "axes", 1}, {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1}, {"Unsqueeze", 13, "axes", 1}, {"ReduceL1", 18, "axes", 1}, {"ReduceL2", 18, "axes", 1},
    {"ReduceLogSum", 18, "axes", 1}, {"ReduceLogSumExp", 18, "axes", 1}, {"ReduceMax", 18, "axes", 1},
    {"ReduceMean", 18, "axes", 1}, {"ReduceMin", 18, "axes", 1}, {"ReduceProd", 18, "axes", 1},
    {"ReduceSumSquare", 18, "axes", 1},
    // clang-format on
};

void set_attribute(NodeProto& node, const AttributeProto& attribute) {
  erase_attribute(node, attribute.name);
  node.attributes.push_back(attribute);
}

void set_input(NodeProto& node, size_t index, std::string_view name) {
  node.inputs.resize(std::max(node.inputs.size(), index + 1));
  node.inputs[index] = name;
}

class Upgrader {
 public:
  Upgrader(Editor& editor, int64_t from, int64_t to, const Survey& survey)
      : editor_(editor), from_(from), to_(to), survey_(survey) {}

  std::vector<NodeProto> upgraded(const std::vector<NodeProto>& old) {
    std::vector<NodeProto> nodes;
    for (NodeProto node : old) {
      for (AttributeProto& attribute : node.attributes) {
        if (!attribute.graph) continue;
        GraphProto inner = *attribute.graph;
        inner.nodes = upgraded(inner.nodes);
        attribute.graph = std::make_shared<GraphProto>(std::move(inner));
      }
      if (node.domain.empty()) {
        move_attributes(node, nodes);
        change_meaning(node);
        if (is(node, "Softmax", 13) || is(node, "LogSoftmax", 13) || is(node, "Hardmax", 13))
          node = along_one_axis(node, nodes);
      }
      nodes.push_back(std::move(node));
    }
    return nodes;
  }

 private:
  bool is(const NodeProto& node, std::string_view op_type, int64_t version) const {
    return node.op_type == op_type && from_ < version && version <= to_;
  }

  void move_attributes(NodeProto& node, std::vector<NodeProto>& nodes) {
    for (const MovedAttribute& moved : kMovedAttributes) {
      const AttributeProto* attribute =
          is(node, moved.op_type, moved.version) ? find_attribute(node, moved.name) : nullptr;
      if (attribute == nullptr) continue;
      const std::vector<float>& floats = attribute->floats;
      const Shape shape = node.op_type == "Upsample" ? Shape{std::ssize(floats)} : Shape();
      std::string_view value = floats.empty() ? editor_.integers(attribute->ints)
                                              : editor_.constant(moved.name, Tensor::from(shape, floats));
      const DType dtype = survey_.dtype_of(node.inputs.at(0));
      if (!floats.empty() && (node.op_type == "Clip" || node.op_type == "Pad") && dtype != DType::f32)
        value = editor_.add(nodes, "Cast", {value}, moved.name, {int_attribute("to", element_type_for(dtype))});
      set_input(node, moved.input, value);
      erase_attribute(node, moved.name);
    }
  }

  // Opset 10 rounds up along an axis that shrinks, and down along one that grows.
  bool shrinks_by_nearest(const NodeProto& node) const {
    if (node.op_type != "Resize" || string_attribute_or(node, "mode", "nearest") != "nearest") return false;
    const std::vector<double> scales = survey_.numbers_in(node.inputs.at(1));
    const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
    if (shrinks && std::ranges::max(scales) > 1)
      unsupported("node '{}': a Resize of opset 10 that both shrinks and grows cannot be raised to opset {}", node.name,
                  to_);
    return shrinks;
  }

  void change_meaning(NodeProto& node) {
    if (is(node, "Scan", 9) || is(node, "GroupNormalization", 21)) {
      unsupported("node '{}': {} of opset {} cannot be raised to opset {}; export the model for that opset", node.name,
                  node.op_type, from_, to_);
    }
    if (is(node, "BatchNormalization", 9)) erase_attribute(node, "spatial");
    if (is(node, "Scatter", 11)) node.op_type = "ScatterElements";
    if (node.op_type == "Upsample" || is(node, "Resize", 11)) {
      set_attribute(node, string_attribute("nearest_mode", shrinks_by_nearest(node) ? "ceil" : "floor"));
      node.op_type = "Resize";
      node.inputs.insert(node.inputs.begin() + 1, "");
      set_attribute(node, string_attribute("coordinate_transformation_mode", "asymmetric"));
    } else if (is(node, "Resize", 13) && node.inputs.size() == 4 && !node.inputs[3].empty()) {
      node.inputs[2] = "";
    }
    if (is(node, "RoiAlign", 16))
      set_attribute(node, string_attribute("coordinate_transformation_mode", "output_half_pixel"));
    if (is(node, "Split", 18) && (node.inputs.size() < 2 || node.inputs[1].empty()))
      set_attribute(node, int_attribute("num_outputs", std::ssize(node.outputs)));
    if (const std::string_view mode = string_attribute_or(node, "mode", "");
        is(node, "GridSample", 20) && mode.starts_with("bi"))
      set_attribute(node, string_attribute("mode", mode.substr(2)));
    if (is(node, "DFT", 20)) {
      set_input(node, 2, editor_.constant("axis", Tensor::from<int64_t>({}, {int_attribute_or(node, "axis", 1)})));
      erase_attribute(node, "axis");
    }
  }

  // These used to take all axes from `axis` on together. Returns the last of the nodes that stand for one.
  NodeProto along_one_axis(NodeProto node, std::vector<NodeProto>& nodes) {
    const int64_t axis = int_attribute_or(node, "axis", 1);
    const std::string_view x = node.inputs.at(0);
    set_attribute(node, int_attribute("axis", -1));
    if (axis == -1 || (axis >= 0 && axis == survey_.rank_of(x) - 1)) return node;
    const std::string_view rows =
        editor_.add(nodes, "Flatten", {x}, text("{}_rows", node.name), {int_attribute("axis", axis)});
    node.inputs = {
        editor_.add(nodes, node.op_type, {rows}, text("{}_flat", node.name), std::exchange(node.attributes, {})),
        editor_.add(nodes, "Shape", {x}, text("{}_shape", node.name))};
    node.op_type = "Reshape";
    return node;
  }

  Editor& editor_;
  int64_t from_;
  int64_t to_;
  const Survey& survey_;
};

}  // namespace

void upgrade(Editor& editor, int64_t version, const Survey& survey) {
  ModelProto& model = editor.model;
  const int64_t from = model.opsets.contains("") ? model.opsets[""] : version;
  if (from < version && !model.functions.empty())
    unsupported("a model with functions cannot be raised from opset {} to {}; export it for that opset", from, version);
  if (from < version) model.graph.nodes = Upgrader(editor, from, version, survey).upgraded(model.graph.nodes);
  model.opsets[""] = std::max(from, version);
  model.ir_version = std::max<int64_t>(model.ir_version, version < 21 ? 7 : 10);
}

}  // namespace dunnock::onnx
