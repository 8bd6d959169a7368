#include <utility>

#include "core/check.h"
#include "formats/onnx/survey.h"
#include "formats/onnx/upgrade.h"
#include "ops/window.h"

namespace dunnock::onnx {
namespace {

constexpr std::string_view kLayers[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
constexpr std::string_view kArithmetic[] = {"Add",         "AveragePool", "Clip",      "Concat", "GlobalAveragePool",
                                            "HardSigmoid", "HardSwish",   "LeakyRelu", "Mul",    "ReduceMean",
                                            "Relu",        "Sigmoid",     "Sub",       "Tanh"};
constexpr std::string_view kSelections[] = {"DepthToSpace", "Expand", "Flatten", "Gather",    "Identity",
                                            "MaxPool",      "Pad",    "Reshape", "Resize",    "Slice",
                                            "SpaceToDepth", "Split",  "Squeeze", "Transpose", "Unsqueeze"};
// Their types or constants are needed before the sites are found.
constexpr std::string_view kAlsoSurveyed[] = {"BatchNormalization", "Hardmax", "LogSoftmax", "Softmax", "Upsample"};
// A small change to what these read can change all of what they give.
constexpr std::string_view kChoosers[] = {"ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "NonZero", "TopK"};
// A smaller table is not worth its scales.
constexpr int64_t kMinTableElements = 4096;

std::vector<double> coverage_of(const NodeProto& conv, const Shape& weights, const Survey& survey) {
  const auto list = [&](std::string_view name) {
    const AttributeProto* found = find_attribute(conv, name);
    return found != nullptr ? Dims(found->ints) : Dims();
  };
  const std::string_view padding = string_attribute_or(conv, "auto_pad", "");
  const Shape& given = survey.shape_of(conv.inputs[0]);
  const Shape image = Dims{given[0]} + given.range(2, given.size()) + Dims{given[1]};
  const Dims pads = list("pads");
  Window window = {weights.range(2, weights.size()), list("strides"), list("dilations"), pads.range(0, pads.size() / 2),
                   pads.range(pads.size() / 2, pads.size())};
  window = padding.starts_with("SAME") ? with_same_padding(window, image, padding == "SAME_LOWER")
                                       : completed(window, image);
  std::vector<double> shares = {1};
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const Range inputs = {0, image[axis + 1]};
    const int64_t outputs = survey.shape_of(conv.outputs[0])[axis + 2];
    const WindowAxis along(window, axis);
    std::vector<double> next(shares.size() * along.size);
    for (int64_t output = 0; output < outputs; ++output) {
      const Range taps = along.taps_within(output, inputs);
      for (size_t outer = 0; outer < shares.size(); ++outer) {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap)
          next[outer * along.size + tap] += shares[outer] / static_cast<double>(outputs);
      }
    }
    shares = std::move(next);
  }
  return shares;
}

bool is_surveyed(const NodeProto& node) {
  return is_one_of(node, kLayers) || is_one_of(node, kArithmetic) || is_one_of(node, kSelections) ||
         is_one_of(node, kAlsoSurveyed);
}

class SiteFinder {
 public:
  SiteFinder(SitedModel& result, const Survey& survey)
      : result_(result),
        nodes_(result.model.graph.nodes),
        survey_(survey),
        readers_(result.model.graph),
        is_taken_(nodes_.size()) {}

  void find() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const NodeProto& node = nodes_[i];
      if (is_taken_[i] || node.inputs.empty() || !survey_.is_activation(node.outputs.at(0))) continue;
      Site site = {Site::Kind::arithmetic,
                   std::string(node.name),
                   std::string(node.op_type),
                   {},
                   {node.outputs.begin(), node.outputs.end()}};
      SitedModel::Place place = {i, i, 2};
      if (!describe(node, site, place)) continue;
      for (const std::string_view name :
           std::span(node.inputs).first(site.kind == Site::Kind::selection ? 1 : node.inputs.size())) {
        if (survey_.is_activation(name)) site.inputs.emplace_back(name);
      }
      if (site.kind == Site::Kind::layer || node.op_type == "Add") take_clamp(site);
      result_.sites.push_back(std::move(site));
      result_.places.push_back(place);
    }
  }

 private:
  // Returns false if the node is no site.
  bool describe(const NodeProto& node, Site& site, SitedModel::Place& place) {
    if (is_one_of(node, kLayers)) return describe_layer(node, site, place);
    const ConstantPtr table =
        node.op_type == "Gather" && int_attribute_or(node, "axis", 0) == 0 ? survey_.weights(node.inputs[0]) : nullptr;
    if (table) {
      site.kind = Site::Kind::table;
      site.weights = table;
      return table->type().shape.size() == 2 && table->type().elements() >= kMinTableElements;
    }
    if (!is_one_of(node, kSelections)) return is_one_of(node, kArithmetic);
    site.kind = Site::Kind::selection;
    if (node.op_type == "MaxPool") site.outputs.resize(1);
    // A pad's own value may be off the grid.
    const bool has_fill = node.op_type == "Pad" && node.inputs.size() > 2 && !node.inputs[2].empty();
    const ConstantPtr fill = has_fill ? survey_.weights(node.inputs[2]) : nullptr;
    const bool fills_zeros = fill && (fill->type().elements() == 0 || fill->get().values<float>()[0] == 0);
    return survey_.is_activation(node.inputs[0]) && (!has_fill || fills_zeros);
  }

  bool describe_layer(const NodeProto& node, Site& site, SitedModel::Place& place) {
    site.kind = Site::Kind::layer;
    site.weights = survey_.weights(node.inputs.at(1));
    if (!site.weights || site.weights->type().elements() == 0 || !survey_.is_activation(node.inputs[0])) return false;
    const Shape& shape = site.weights->type().shape;
    site.groups = int_attribute_or(node, "group", 1);
    if (node.op_type == "ConvTranspose" && std::exchange(site.groups, 0) != 1) return false;
    if (node.op_type == "Conv") site.coverage = coverage_of(node, shape, survey_);
    if (node.op_type != "Conv" && int_attribute_or(node, "transB", 0) == 0)
      std::swap(site.filter_axis, site.depth_axis);
    if (node.op_type == "MatMul") {
      site.channel_axis = -1;
      if (shape.size() == 2) take_bias(site, place);
      return shape.size() == 2;
    }
    const auto is_one = [&](std::string_view name) { return float_attribute_or(node, name, 1) == 1; };
    const bool has_bias = node.inputs.size() > 2 && !node.inputs[2].empty();
    const TensorType vector = {DType::f32, {shape[site.filter_axis]}};
    site.bias = has_bias ? survey_.weights(node.inputs[2]) : Constant::of(Tensor::zeros(vector));
    if (site.bias && site.bias->type() != vector) site.bias = nullptr;
    return is_one("alpha") && is_one("beta") && int_attribute_or(node, "transA", 0) == 0;
  }

  void take_bias(Site& site, SitedModel::Place& place) {
    const std::optional<size_t> next = readers_.sole(site.outputs[0]);
    if (!next || nodes_[*next].op_type != "Add") return;
    const size_t input = nodes_[*next].inputs[0] == site.outputs[0] ? 1 : 0;
    const ConstantPtr bias = survey_.weights(nodes_[*next].inputs.at(input));
    if (!bias || bias->type().shape != Shape{site.weights->type().shape[1]}) return;
    site.bias = bias;
    place = {place.node, *next, input};
    take(site, *next);
  }

  void take_clamp(Site& site) {
    const std::optional<size_t> next = readers_.sole(site.outputs[0]);
    if (!next || (nodes_[*next].op_type != "Relu" && nodes_[*next].op_type != "Clip")) return;
    const auto is_static = [&](std::string_view name) { return survey_.is_static(name); };
    if (std::ranges::all_of(std::span(nodes_[*next].inputs).subspan(1), is_static)) take(site, *next);
  }

  void take(Site& site, size_t node) {
    is_taken_[node] = true;
    site.outputs = {std::string(nodes_[node].outputs.at(0))};
  }

  SitedModel& result_;
  const std::vector<NodeProto>& nodes_;
  const Survey& survey_;
  Readers readers_;
  std::vector<bool> is_taken_;
};

// The outputs of the layers that no other layer depends on.
std::vector<std::string> last_layers(const SitedModel& sited) {
  std::unordered_map<size_t, const Site*> layers;
  for (size_t i = 0; i < sited.sites.size(); ++i) {
    if (sited.sites[i].weights) layers[sited.places[i].node] = &sited.sites[i];
  }
  std::vector<std::string> last;
  std::unordered_set<std::string_view> feeds_layer;
  for (size_t i = sited.model.graph.nodes.size(); i-- > 0;) {
    const NodeProto& node = sited.model.graph.nodes[i];
    const bool feeds =
        std::ranges::any_of(node.outputs, [&](std::string_view name) { return feeds_layer.contains(name); });
    if (!feeds && layers.contains(i)) last.push_back(layers[i]->outputs[0]);
    if (!feeds && !layers.contains(i)) continue;
    for (const std::string_view name : names_read_by(node)) feeds_layer.insert(name);
  }
  return last;
}

}  // namespace

SitedModel find_sites(const ModelProto& model, const ProtoProbe& probe, int64_t opset) {
  Editor editor(model);
  editor.tidy();
  for (const NodeProto& node : editor.model.graph.nodes) {
    const bool is_quantized =
        node.op_type.ends_with("uantizeLinear") || node.op_type.starts_with("QLinear") || node.op_type == "MatMulNBits";
    require(!is_quantized, "node '{}' is a {}, so the model is quantised already; start from its float version",
            node.name, node.op_type);
  }
  Survey survey(editor.model, probe, is_surveyed);
  upgrade(editor, opset, survey);
  fold_into_convolutions(editor, survey);

  SitedModel result = {std::move(editor.model)};
  SiteFinder(result, survey).find();
  const GraphProto& graph = result.model.graph;
  const bool chooses =
      std::ranges::any_of(graph.nodes, [](const NodeProto& node) { return is_one_of(node, kChoosers); }) ||
      std::ranges::none_of(graph.outputs, [](const ValueInfoProto& output) { return is_float(output.info.dtype); });
  if (chooses) result.telling_tensors = last_layers(result);
  for (const ValueInfoProto& output : graph.outputs) {
    if (!chooses && is_float(output.info.dtype)) result.telling_tensors.push_back(output.info.name);
  }
  return result;
}

}  // namespace dunnock::onnx
