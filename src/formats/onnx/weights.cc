// Which initializers are weights, and what each is for.
#include <unordered_map>
#include <utility>

#include "core/axes.h"
#include "core/check.h"
#include "eval/known.h"
#include "formats/onnx/tuning.h"

namespace dunnock::onnx {
namespace {

using Role = Weight::Role;

// Exporters put a few of these between a weight and its layer.
constexpr std::string_view kViews[] = {"Cast",    "DequantizeLinear", "Identity", "Reshape",
                                       "Squeeze", "Transpose",        "Unsqueeze"};
constexpr int kMaxViews = 6;
// Their inputs after the first are settings.
constexpr std::string_view kWithSettings[] = {
    "Clip",   "DequantizeLinear", "Dropout", "NonMaxSuppression", "OneHot", "Pad", "Pow", "QuantizeLinear", "Range",
    "Resize", "RotaryEmbedding",  "STFT",    "Upsample"};
// Their third input is a bias.
constexpr std::string_view kWithBias[] = {
    "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "GroupNormalization", "InstanceNormalization",
    "LayerNormalization"};
constexpr std::string_view kRecurrent[] = {"GRU", "LSTM", "RNN"};

// Nothing for a setting.
std::optional<Role> role_at(const NodeProto& node, size_t slot, const Shape& shape) {
  const bool is_integer_layer =
      node.op_type.starts_with("QLinear") || node.op_type == "QGemm" || node.op_type == "MatMulNBits";
  if ((slot > 0 && is_one_of(node, kWithSettings)) || is_integer_layer ||
      (slot >= 4 && slot < 7 && is_one_of(node, kRecurrent)))
    return std::nullopt;
  if (node.op_type == "BatchNormalization" && slot >= 3) return Role::statistic;
  if (shape.empty()) return Role::scalar;
  const bool is_added = node.op_type == "Add" && std::ranges::max(shape) == shape.product();
  return is_added || (slot == 2 && is_one_of(node, kWithBias)) || (slot == 3 && is_one_of(node, kRecurrent))
             ? Role::bias
             : Role::weight;
}

class WeightFinder {
 public:
  explicit WeightFinder(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      const Names read = names_read_by(node);
      for (size_t slot = 0; slot < read.size(); ++slot) readers_.emplace(read[slot], std::pair(&node, slot));
    }
  }

  // Returns the first node that reads it, or null if it is not a weight. `order` is empty after a view that is not a
  // transpose.
  const NodeProto* follow(std::string_view name, const Dims& order, int views, Weight& weight) const {
    const NodeProto* first = nullptr;
    for (auto [next, end] = readers_.equal_range(name); next != end; ++next) {
      const auto [node, slot] = next->second;
      const NodeProto* reader = node;
      if (slot == 0 && views > 0 && is_one_of(*node, kViews)) {
        reader = follow(node->outputs.at(0), through(*node, order), views - 1, weight);
      } else if (const std::optional<Role> role = role_at(*node, slot, weight.value->type().shape)) {
        weight.role = std::max(weight.role, *role);
        weight.nodes.emplace_back(node->name);
        // The filters come last, as the panels of a product and the gradient have them.
        if (node->op_type == "Conv" && slot == 1 && order.size() > 2)
          weight.stored_order = order.range(2, order.size()) + Dims{order[1], order[0]};
      } else {
        reader = nullptr;
      }
      if (reader == nullptr) return nullptr;
      first = first == nullptr ? reader : std::min(first, reader);
    }
    return first;
  }

 private:
  static Dims through(const NodeProto& view, const Dims& order) {
    if (view.op_type == "Cast" || view.op_type == "Identity") return order;
    const AttributeProto* perm = view.op_type == "Transpose" ? find_attribute(view, "perm") : nullptr;
    const bool fits = perm != nullptr && std::ssize(perm->ints) == order.size() && is_permutation(Dims(perm->ints));
    return fits ? permute(order, Dims(perm->ints)) : Dims();
  }

  std::unordered_multimap<std::string_view, std::pair<const NodeProto*, size_t>> readers_;
};

}  // namespace

// Some exporters write weights as Constant nodes. PyTorch's writes weights that happen to be equal as one, with an
// Identity for each of the others.
void normalize_weights(Editor& editor) {
  editor.tidy();
  GraphProto& graph = editor.model.graph;
  std::unordered_map<std::string_view, ConstantPtr> stored;
  const auto is_real = [](const ConstantPtr& value) {
    return value && is_float(value->type().dtype) && !value->type().shape.empty();
  };
  for (const TensorProto& tensor : graph.initializers) stored[tensor.name] = tensor.constant;
  const bool lifts_constants = std::ranges::none_of(graph.initializers, is_real, &TensorProto::constant);
  std::erase_if(graph.nodes, [&](const NodeProto& node) {
    const AttributeProto* value =
        lifts_constants && node.op_type == "Constant" ? find_attribute(node, "value") : nullptr;
    const ConstantPtr own = value != nullptr && value->tensor ? value->tensor->constant
                            : node.op_type == "Identity"      ? stored[node.inputs.at(0)]
                                                              : nullptr;
    if (is_real(own)) graph.initializers.push_back({node.outputs.at(0), own});
    return is_real(own);
  });
  for (NodeProto& node : graph.nodes) {
    if (node.op_type == "Dropout" && node.inputs.size() > 2) node.inputs.resize(2);
    if (node.op_type != "BatchNormalization") continue;
    erase_attribute(node, "training_mode");
    node.outputs.resize(1);
  }
  editor.tidy();
}

std::vector<Weight> find_weights(const GraphProto& graph) {
  const WeightFinder finder(graph);
  std::multimap<const NodeProto*, Weight> found;
  for (const TensorProto& tensor : graph.initializers) {
    const ConstantPtr& value = tensor.codes_or_constant();
    if (!value || value->type().elements() == 0) continue;
    const TensorType& type = value->type();
    const bool is_quantized = size_of(type.dtype) == 1 && type.shape.size() > 1;
    if (!is_float(type.dtype) && !is_quantized) continue;
    Weight weight = {std::string(tensor.name), value, is_quantized ? Role::quantized : Role::weight};
    if (const NodeProto* reader = finder.follow(tensor.name, Dims::iota(type.shape.size()), kMaxViews, weight))
      found.emplace(reader, weight);
  }
  std::vector<Weight> weights;
  for (auto& [reader, weight] : found) weights.push_back(std::move(weight));
  return weights;
}

void set_weight(Editor& editor, std::string_view name, const ConstantPtr& value) {
  GraphProto& graph = editor.model.graph;
  const auto found = std::ranges::find(graph.initializers, name, &TensorProto::name);
  if (found == graph.initializers.end()) return;
  const DType dtype = std::exchange(found->constant, value)->type().dtype;
  if (dtype == value->type().dtype) return;
  std::vector<NodeProto> cast;
  const std::string_view narrow =
      editor.add(cast, "Cast", {found->name}, text("{}_cast", name), {int_attribute("to", element_type_for(dtype))});
  for (NodeProto& node : graph.nodes) std::ranges::replace(node.inputs, name, narrow);
  graph.nodes.insert(graph.nodes.begin(), cast[0]);
}

}  // namespace dunnock::onnx
