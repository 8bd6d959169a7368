// Low-rank adapters. A is [rank, inputs...] and B is [outputs, rank], and alpha / rank times B A adds to the weight.
#include <cmath>
#include <utility>

#include "core/check.h"
#include "eval/known.h"
#include "formats/initializer.h"
#include "formats/onnx/tuning.h"

namespace dunnock::onnx {
namespace {

bool can_adapt(const NodeProto& node) {
  if (node.op_type == "Conv") return int_attribute_or(node, "group", 1) == 1;
  return node.op_type == "MatMul" || (node.op_type == "Gemm" && int_attribute_or(node, "transA", 0) == 0);
}

// True if the node's weight is [inputs, outputs].
bool is_transposed(const NodeProto& node) {
  return node.op_type != "Conv" && int_attribute_or(node, "transB", 0) == 0;
}

ConstantPtr merged_weight(const NodeProto& node, const ConstantPtr& weight, const ConstantPtr& a, const ConstantPtr& b,
                          double scale) {
  Graph graph;
  const int64_t rank = a->type().shape[0];
  Value change = matmul(reshape(graph.add_constant(b), {-1, rank}), reshape(graph.add_constant(a), {rank, -1})) *
                 (scale / float_attribute_or(node, "alpha", 1));
  change = reshape(is_transposed(node) ? transpose(change, {1, 0}) : change, weight->type().shape);
  return constant_of(cast(cast(graph.add_constant(weight), DType::f32) + change, weight->type().dtype));
}

class Adapter {
 public:
  Adapter(Editor& editor, const Lora& lora, uint64_t seed)
      : editor_(editor), rank_(lora.rank), scale_(lora.alpha / static_cast<double>(lora.rank)), seed_(seed) {}

  // Appends the node and its branch.
  void add_branch(NodeProto node, const std::string& name, const TensorType& weight, std::vector<NodeProto>& nodes) {
    const bool is_conv = node.op_type == "Conv";
    const Shape shape = is_transposed(node) ? Shape{weight.shape[1], weight.shape[0]} : weight.shape;
    const auto factor = [&](const std::string& own, const Tensor& value) {
      if (!added_.contains(own)) added_[own] = editor_.constant(own, value);
      std::string_view stored = added_[own];
      require(stored == own, "it has a tensor named '{}' already", own);
      if (weight.dtype != DType::f32)
        stored = editor_.add(nodes, "Cast", {stored}, own, {int_attribute("to", element_type_for(weight.dtype))});
      return is_conv ? stored : editor_.add(nodes, "Transpose", {stored}, own);
    };
    const double bound = 1 / std::sqrt(shape.product(1, shape.size()));
    const std::string_view a = factor(name + ".lora_A", uniform_weights(shape.with(0, rank_), bound, seed_, name));
    const std::string_view b = factor(
        name + ".lora_B", Tensor::zeros({DType::f32, Dims{shape[0], rank_} + Dims::filled(shape.size() - 2, 1)}));
    const std::string_view product = is_conv ? "Conv" : "MatMul";
    const std::string stem = text("{}.lora", node.name);
    const std::string_view scale = editor_.add(
        nodes, "Cast", {editor_.constant("lora_scale", Tensor::from<float>({}, {static_cast<float>(scale_)}))}, stem,
        {int_attribute("to", element_type_for(weight.dtype))});
    const std::string_view narrow =
        editor_.add(nodes, product, {node.inputs[0], a}, stem, is_conv ? node.attributes : Attributes());
    const std::string_view change =
        editor_.add(nodes, product, {editor_.add(nodes, "Mul", {narrow, scale}, stem), b}, stem);
    const std::string_view output = std::exchange(node.outputs[0], editor_.fresh(text("{}.base", node.name)));
    nodes.push_back(node);
    editor_.add(nodes, "Add", {node.outputs[0], change}, stem);
    nodes.back().outputs = {output};
  }

  double scale() const { return scale_; }

 private:
  Editor& editor_;
  int64_t rank_;
  double scale_;
  uint64_t seed_;
  std::map<std::string, std::string_view> added_;
};

}  // namespace

std::map<std::string, std::string> find_lora_targets(const GraphProto& graph, const std::vector<Weight>& weights,
                                                     const Lora& lora) {
  require(lora.rank > 0 && lora.rank <= 1 << 16 && std::isfinite(lora.alpha),
          "LoRA cannot have the rank {} and alpha {}", lora.rank, lora.alpha);
  std::multimap<std::string_view, const NodeProto*> by_name;
  for (const NodeProto& node : graph.nodes) by_name.emplace(node.name, &node);
  std::map<std::string, std::string> targets;
  for (const std::string& glob : lora.targets) {
    bool is_used = false;
    for (const Weight& weight : weights) {
      const int rank = weight.value->type().shape.size();
      for (const std::string& name : weight.role != Weight::Role::bias && rank > 1 && weight.matches(glob)
                                         ? weight.nodes
                                         : std::vector<std::string>()) {
        const NodeProto& node = *by_name.find(name)->second;
        if (by_name.count(name) > 1 || !can_adapt(node) || (node.op_type != "Conv" && rank > 2)) continue;
        const auto differs = [&](const auto& other) {
          return other.second == weight.name &&
                 is_transposed(*by_name.find(other.first)->second) != is_transposed(node);
        };
        require(std::ranges::none_of(targets, differs),
                "the weight '{}' is read both transposed and not, so LoRA cannot adapt it; leave it out of the targets",
                weight.name);
        targets[name] = weight.name;
        is_used = true;
      }
    }
    require(
        is_used,
        "the LoRA target '{}' matches no dense layer or plain convolution; `dunnock inspect --weights` lists the names",
        glob);
  }
  return targets;
}

void add_lora(Editor& editor, const std::map<std::string, std::string>& targets, const Lora& lora, uint64_t seed,
              const WeightValues* merged) {
  const ModelProto before = editor.model;
  Adapter adapter(editor, lora, seed);
  std::vector<NodeProto> nodes;
  for (NodeProto node : before.graph.nodes) {
    const auto target = targets.find(std::string(node.name));
    if (target == targets.end()) {
      nodes.push_back(node);
      continue;
    }
    const std::string& name = target->second;
    const ConstantPtr weight = static_value(before, node.inputs[1]);
    require(weight && weight->type().shape.size() >= 2, "LoRA needs the weight of node '{}' as its second input",
            node.name);
    if (merged == nullptr) {
      adapter.add_branch(node, name, weight->type(), nodes);
      continue;
    }
    const ConstantPtr sum =
        merged_weight(node, weight, merged->at(name + ".lora_A"), merged->at(name + ".lora_B"), adapter.scale());
    const auto reads_it = [&](const NodeProto& other) { return std::ranges::contains(other.inputs, name); };
    if (node.inputs[1] == name && std::ranges::count_if(before.graph.nodes, reads_it) == 1) {
      set_weight(editor, name, sum);
    } else {
      node.inputs[1] = editor.constant(name + ".merged", sum);
    }
    nodes.push_back(node);
  }
  editor.model.graph.nodes = std::move(nodes);
  editor.tidy();
}

}  // namespace dunnock::onnx
