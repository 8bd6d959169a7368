// A quantised convolution rounds its result, so what scales and shifts that result has to come before the rounding.
#include <cmath>
#include <utility>

#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"
#include "formats/onnx/survey.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// For each channel. Either may be absent.
struct Affine {
  Value factor;
  Value addend;
};

// What `node` does to the channels of x, which has this rank.
std::optional<Affine> as_affine(Graph& graph, const NodeProto& node, std::string_view x, int rank, int64_t channels,
                                const Survey& survey) {
  const bool is_norm = node.op_type == "BatchNormalization" && node.inputs.size() == 5 && node.outputs.size() == 1;
  if (!node.domain.empty() || (!is_norm && node.op_type != "Add" && node.op_type != "Mul")) return std::nullopt;
  Values vectors;
  for (const std::string_view name : node.inputs) {
    const ConstantPtr constant = survey.weights(name);
    if (name == x) continue;
    if (!constant || constant->type().shape.size() > rank) return std::nullopt;
    const int64_t count = constant->type().elements();
    if (count != 1 && (count != channels || (!is_norm && with_rank(constant->type().shape, rank)[1] != count)))
      return std::nullopt;
    vectors.push_back(broadcast(reshape(graph.add_constant(constant), {-1}), {channels}));
  }
  if (!is_norm) return node.op_type == "Add" ? Affine{{}, vectors.at(0)} : Affine{vectors.at(0), {}};
  const Value factor = vectors.at(0) / sqrt(vectors.at(3) + float_attribute_or(node, "epsilon", 1e-5f));
  return Affine{factor, vectors[1] - vectors[2] * factor};
}

// Returns true if it took the node after it.
bool fold_next(Editor& editor, Survey& survey, NodeProto& layer, NodeProto& next) {
  layer.inputs.resize(3);
  const ConstantPtr filters = survey.weights(layer.inputs[1]);
  const ConstantPtr old_bias = survey.weights(layer.inputs[2]);
  if (!filters || (!old_bias && !layer.inputs[2].empty())) return false;
  Graph graph;
  Value weights = graph.add_constant(filters);
  const int axis = layer.op_type == "Conv" ? 0 : 1;
  const std::optional<Affine> affine =
      as_affine(graph, next, layer.outputs[0], weights.rank(), weights.dim(axis), survey);
  if (!affine) return false;
  Value bias = old_bias ? graph.add_constant(old_bias) : full(graph, DType::f32, {weights.dim(axis)}, 0);
  if (affine->factor) {
    const auto is_finite = [](double factor) { return std::isfinite(factor); };
    if (!std::ranges::all_of(numbers_of<double>(affine->factor), is_finite)) return false;
    weights = weights * along_axis(affine->factor, axis, weights.rank());
    bias = bias * affine->factor;
  }
  if (affine->addend) bias = bias + affine->addend;
  for (const auto& [input, value] : {std::pair(1, weights), std::pair(2, bias)}) {
    const ConstantPtr folded = Constant::of(constant_of(value)->get());
    layer.inputs[input] = editor.constant(text("{}_{}", layer.name, input == 1 ? "weights" : "bias"), folded);
    survey.add_weights(layer.inputs[input], folded);
  }
  layer.outputs = std::exchange(next.outputs, {});
  return true;
}

}  // namespace

void fold_into_convolutions(Editor& editor, Survey& survey) {
  std::vector<NodeProto>& nodes = editor.model.graph.nodes;
  const Readers readers(editor.model.graph);
  for (NodeProto& node : nodes) {
    const bool is_plain_transposed = node.op_type == "ConvTranspose" && int_attribute_or(node, "group", 1) == 1;
    if (!node.domain.empty() || (node.op_type != "Conv" && !is_plain_transposed)) continue;
    for (bool folded = true; folded;) {
      const std::optional<size_t> next = readers.sole(node.outputs.at(0));
      folded = next && fold_next(editor, survey, node, nodes[*next]);
    }
    if (node.inputs.back().empty()) node.inputs.pop_back();
  }
  editor.tidy();
}

}  // namespace dunnock::onnx
