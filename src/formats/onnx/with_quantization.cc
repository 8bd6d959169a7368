#include <cmath>
#include <unordered_map>

#include "core/element.h"
#include "formats/onnx/qdq.h"

namespace dunnock::onnx {
namespace {

// Leaves room in an int32 for the sums.
constexpr double kMaxBias = 1 << 30;

// New nodes go to the end of the list, and are sorted into place afterwards.
class QdqWriter {
 public:
  QdqWriter(const SitedModel& sited, const Grids& grids) : editor_(sited.model), sited_(sited), grids_(grids) {}

  ModelProto write(std::span<const SiteChoice> choices) {
    for (size_t i = 0; i < choices.size(); ++i) {
      const Site& site = sited_.sites[i];
      if (choices[i].takes_integers) read_integers(site, node(sited_.places[i].node));
      if (choices[i].weights == nullptr) continue;
      if (site.kind == Site::Kind::table) {
        look_up_codes(site, *choices[i].weights, node(sited_.places[i].node));
      } else {
        read_codes(site, choices[i], sited_.places[i]);
      }
    }
    share_with_float_readers(choices);
    std::ranges::move(added_, std::back_inserter(editor_.model.graph.nodes));
    editor_.tidy();
    return std::move(editor_.model);
  }

 private:
  NodeProto& node(size_t index) { return editor_.model.graph.nodes[index]; }

  std::string_view add(std::string_view op_type, Names inputs, std::string_view stem, std::string_view suffix,
                       Attributes attributes = {}) {
    return editor_.add(added_, op_type, std::move(inputs), text("{}_{}", stem, suffix), std::move(attributes));
  }

  std::string_view constant(std::string_view stem, std::string_view suffix, const ConstantPtr& value, int bits = 0) {
    return editor_.constant(text("{}_{}", stem, suffix), value, bits);
  }

  void read_integers(const Site& site, NodeProto& reader) {
    for (std::string_view& input : reader.inputs) {
      if (!std::ranges::contains(site.inputs, input)) continue;
      if (!rounded_.contains(input)) {
        const Grid& grid = grids_.find(input)->second;
        const std::string_view scale = constant(input, "scale", Constant::of(Tensor::from<float>({}, {grid.scale})));
        const std::string_view zero =
            constant(input, "zero_point", Constant::of(Tensor::from<uint8_t>({}, {static_cast<uint8_t>(grid.zero)})));
        const std::string_view stored = add("QuantizeLinear", {input, scale, zero}, input, "quantized");
        rounded_[input] = add("DequantizeLinear", {stored, scale, zero}, input, "dequantized");
      }
      input = rounded_[input];
    }
  }

  // A site can give integers only if nothing reads its real result.
  void share_with_float_readers(std::span<const SiteChoice> choices) {
    std::unordered_set<std::string_view> given_as_integers;
    for (size_t i = 0; i < choices.size(); ++i) {
      if (choices[i].takes_integers)
        given_as_integers.insert(sited_.sites[i].outputs.begin(), sited_.sites[i].outputs.end());
    }
    for (NodeProto& reader : editor_.model.graph.nodes) {
      for (std::string_view& input : reader.inputs) {
        if (given_as_integers.contains(input) && rounded_.contains(input)) input = rounded_[input];
      }
    }
  }

  void read_codes(const Site& site, const SiteChoice& choice, const SitedModel::Place& place) {
    const CodedWeights& coded = *choice.weights;
    std::string_view& weights = node(place.node).inputs[1];
    Attributes layout = {int_attribute("axis", coded.block > 0 ? site.depth_axis : site.filter_axis)};
    if (coded.block > 0) layout.push_back(int_attribute("block_size", coded.block));
    const Names operands = {constant(weights, "quantized", coded.codes, coded.bits),
                            constant(weights, "scale", coded.scales),
                            constant(weights, "zero_point", coded.zeros, coded.bits)};
    weights = add("DequantizeLinear", operands, weights, "dequantized", layout);
    if (!coded.bias) return;
    const bool joins_sums = choice.takes_integers && place.bias_node == place.node;
    const std::string_view in_steps = joins_sums ? integer_bias(site, coded) : "";
    Names& inputs = node(place.bias_node).inputs;
    inputs.resize(std::max(inputs.size(), place.bias_input + 1));
    inputs[place.bias_input] = in_steps.empty() ? constant(site.name, "bias", coded.bias) : in_steps;
  }

  // Empty if the bias is too many steps of the sums.
  std::string_view integer_bias(const Site& site, const CodedWeights& coded) {
    const std::vector<double> bias = to_vector<double>(coded.bias->get());
    const Tensor weight_scales = coded.scales->get();
    std::vector<float> steps;
    std::vector<int32_t> counts;
    for (size_t i = 0; i < bias.size(); ++i) {
      steps.push_back(grids_.at(site.inputs[0]).scale * weight_scales.values<float>()[i]);
      if (!Grid::takes_scale(steps[i]) || !(std::abs(bias[i] / steps[i]) < kMaxBias)) return "";
      counts.push_back(static_cast<int32_t>(std::round(bias[i] / steps[i])));
    }
    const Shape shape = {std::ssize(bias)};
    const Names operands = {constant(site.name, "bias_quantized", Constant::of(Tensor::from(shape, counts))),
                            constant(site.name, "bias_scale", Constant::of(Tensor::from(shape, steps)))};
    return add("DequantizeLinear", operands, site.name, "bias", {int_attribute("axis", 0)});
  }

  // Only the rows that a run takes are dequantised. The codes have no zero point.
  void look_up_codes(const Site& site, const CodedWeights& coded, NodeProto& gather) {
    const Tensor scales = coded.scales->get();
    const auto column = std::make_shared<Constant>(
        Tensor(scales.type().with_shape({scales.elements(), 1}), scales.data(), scales.owner()),
        coded.scales->identity().then("column"));
    const std::string_view table = gather.inputs[0];
    if (!tables_.contains(table))
      tables_[table] = {constant(table, "quantized", coded.codes), constant(table, "scale", column)};
    const std::string_view codes = add("Gather", {tables_[table][0], gather.inputs[1]}, site.name, "codes");
    gather.inputs = {add("Cast", {codes}, site.name, "steps", {int_attribute("to", element_type_for(DType::f32))}),
                     add("Gather", {tables_[table][1], gather.inputs[1]}, site.name, "scales")};
    gather.op_type = "Mul";
    gather.attributes.clear();
  }

  Editor editor_;
  const SitedModel& sited_;
  const Grids& grids_;
  std::vector<NodeProto> added_;
  std::unordered_map<std::string_view, std::string_view> rounded_;
  std::unordered_map<std::string_view, Names> tables_;
};

}  // namespace

ModelProto with_quantization(const SitedModel& sited, std::span<const SiteChoice> choices, const Grids& grids) {
  return QdqWriter(sited, grids).write(choices);
}

}  // namespace dunnock::onnx
