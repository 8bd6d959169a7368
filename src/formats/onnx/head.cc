// Gives a classifier a new last layer, and a model that ends in features a first one.
#include "core/check.h"
#include "core/element.h"
#include "formats/initializer.h"
#include "formats/onnx/tuning.h"

#include <cmath>
#include <ranges>

namespace dunnock::onnx {
namespace {

// What may stand between the last layer and the output.
constexpr std::string_view kDropped[] = {
    "Add", "Cast", "DequantizeLinear", "Identity", "LogSoftmax", "QuantizeLinear", "Relu", "Sigmoid", "Softmax"};
constexpr std::string_view kKept[] = {"AveragePool", "Flatten", "GlobalAveragePool", "ReduceMean",
                                      "Reshape",     "Resize",  "Squeeze",           "Transpose"};

class HeadReplacer {
 public:
  HeadReplacer(Editor& editor, int64_t classes) : editor_(editor), graph_(editor.model.graph), classes_(classes) {}

  std::vector<std::string> replace(uint64_t seed) {
    const std::string_view output = editor_.keep(graph_.outputs[0].info.name);
    std::vector<NodeProto> nodes;
    const std::string_view old_output = editor_.fresh("old_output");
    const std::optional<NodeProto> last = find_layer(output);
    NodeProto layer = last ? *last : layer_on_features(old_output, nodes);
    const Shape old = last ? static_value(editor_.model, layer.inputs[1])->type().shape
                           : Shape{1, graph_.outputs[0].info.shape.back()};
    const bool is_conv = layer.op_type == "Conv";
    const int axis = is_conv || int_attribute_or(layer, "transB", 0) != 0 ? 0 : 1;
    old_classes_ = old[axis];
    const bool is_moved = std::ranges::contains(kept_, "Transpose", &NodeProto::op_type);
    has_classes_last_ = is_conv == is_moved;
    const Shape shape = old.with(axis, classes_);
    const double bound = std::sqrt(static_cast<double>(classes_) / static_cast<double>(shape.product()));
    const std::string_view weight = editor_.constant("head.weight", uniform_weights(shape, bound, seed, "head.weight"));
    const std::string_view bias = editor_.constant("head.bias", Tensor::zeros({DType::f32, {classes_}}));

    for (const char* name : {"alpha", "beta"}) erase_attribute(layer, name);
    const bool takes_bias = layer.op_type != "MatMul";
    std::string_view y = editor_.add(nodes, "Cast", {layer.inputs[0]}, "head.input",
                                     {int_attribute("to", element_type_for(DType::f32))});
    y = editor_.add(nodes, layer.op_type, takes_bias ? Names{y, weight, bias} : Names{y, weight}, "head",
                    layer.attributes);
    if (!takes_bias) y = editor_.add(nodes, "Add", {y, bias}, "head.add");
    for (const auto& node : kept_ | std::views::reverse)
      y = editor_.add(nodes, node.op_type, resized_inputs(node, y), node.name, node.attributes);
    nodes.back().outputs = {output};
    for (NodeProto& node : graph_.nodes) std::ranges::replace(node.outputs, output, old_output);
    for (NodeProto& node : graph_.nodes) std::ranges::replace(node.inputs, output, old_output);
    std::ranges::move(nodes, std::back_inserter(graph_.nodes));
    if (!last) graph_.outputs[0].info.shape = {graph_.outputs[0].info.shape[0], old_classes_};
    declare_output();
    editor_.tidy();
    return {std::string(weight), std::string(bias)};
  }

 private:
  // For a model that ends in features: those of each sample, or of its first token.
  NodeProto layer_on_features(std::string_view features, std::vector<NodeProto>& nodes) {
    const TensorInfo& info = graph_.outputs[0].info;
    require(info.shape.size() >= 2 && info.shape.size() <= 3 && info.shape.back() > 0 && is_float(info.dtype),
            "it cannot have a new head: its output '{}', {}, neither comes from a dense or convolution layer, nor "
            "holds features",
            info.name, info);
    kept_.clear();
    if (info.shape.size() == 3)
      features = editor_.add(nodes, "Gather", {features, editor_.constant("first", Tensor::zeros({DType::i64, {}}))},
                             "first_token", {int_attribute("axis", 1)});
    return {.op_type = "Gemm", .inputs = {features}, .attributes = {int_attribute("transB", 1)}};
  }

  std::optional<NodeProto> find_layer(std::string_view name) {
    for (const auto& node : graph_.nodes | std::views::reverse) {
      if (!std::ranges::contains(node.outputs, name)) continue;
      const bool is_conv = node.op_type == "Conv" && int_attribute_or(node, "group", 1) == 1;
      const bool is_layer = is_conv || node.op_type == "Gemm" || node.op_type == "MatMul";
      const ConstantPtr second = node.inputs.size() > 1 ? static_value(editor_.model, node.inputs[1]) : nullptr;
      if (is_layer && second && (is_conv || second->type().shape.size() == 2)) return node;
      const bool is_kept = std::ranges::contains(kKept, node.op_type);
      const bool adds_first = node.op_type == "Add" && !second;
      if ((!is_kept && !std::ranges::contains(kDropped, node.op_type)) ||
          (adds_first && !static_value(editor_.model, node.inputs[0])))
        break;
      if (is_kept) kept_.push_back(node);
      name = node.inputs.at(adds_first ? 1 : 0);
    }
    return std::nullopt;
  }

  // The axis of the classes in a shape. It is the second or the last.
  int class_axis(const Shape& shape) const {
    if (has_classes_last_ && !shape.empty() && shape.back() == old_classes_) return shape.size() - 1;
    return shape.size() > 1 && shape[1] == old_classes_     ? 1
           : !shape.empty() && shape.back() == old_classes_ ? shape.size() - 1
                                                            : -1;
  }

  Names resized_inputs(const NodeProto& node, std::string_view x) {
    Names inputs = node.inputs;
    inputs[0] = x;
    const size_t slot = node.op_type == "Reshape" ? 1 : node.op_type == "Resize" ? 3 : SIZE_MAX;
    const ConstantPtr sizes =
        slot < inputs.size() && !inputs[slot].empty() ? static_value(editor_.model, inputs[slot]) : nullptr;
    const Shape shape = sizes ? Shape(to_vector<int64_t>(sizes->get())) : Shape();
    if (class_axis(shape) >= 0) inputs[slot] = editor_.integers(shape.with(class_axis(shape), classes_));
    return inputs;
  }

  void declare_output() {
    TensorInfo info = graph_.outputs[0].info;
    info.dtype = DType::f32;
    info.quantization.reset();
    if (class_axis(info.shape) >= 0) info.shape[class_axis(info.shape)] = classes_;
    graph_.outputs[0] = {info};
  }

  Editor& editor_;
  GraphProto& graph_;
  int64_t classes_;
  int64_t old_classes_ = 0;
  bool has_classes_last_ = false;  // It decides where both axes have that size.
  std::vector<NodeProto> kept_;    // From the output back.
};

}  // namespace

std::vector<std::string> replace_head(Editor& editor, int64_t classes, uint64_t seed) {
  return HeadReplacer(editor, classes).replace(seed);
}

}  // namespace dunnock::onnx
