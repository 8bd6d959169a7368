// Where a model stops depending on frozen weights alone.
#include <ranges>

#include "formats/onnx/tuning.h"

namespace dunnock::onnx {

// A tensor that follows from shapes and constants alone has no batch axis, so what needs one computes it again.
std::vector<std::string> frozen_features(const GraphProto& graph, const std::vector<std::string>& parameters) {
  std::unordered_set<std::string_view> tuned(parameters.begin(), parameters.end());
  std::unordered_set<std::string_view> data;
  for (const ValueInfoProto& input : graph.inputs) data.insert(input.info.name);
  const auto reads = [](const NodeProto& node, const auto& names) {
    return std::ranges::any_of(names_read_by(node), [&](std::string_view name) { return names.contains(name); });
  };
  bool saves_work = false;
  for (const NodeProto& node : graph.nodes) {
    const bool is_tuned = reads(node, tuned) || node.op_type == "Dropout";
    if (!is_tuned && (!reads(node, data) || node.op_type == "Shape" || node.op_type == "Size")) continue;
    (is_tuned ? tuned : data).insert(node.outputs.begin(), node.outputs.end());
    saves_work |=
        !is_tuned && (node.op_type.contains("Conv") || node.op_type.contains("MatMul") || node.op_type == "Gemm");
  }
  std::set<std::string_view> needed;
  for (const ValueInfoProto& output : graph.outputs) needed.insert(output.info.name);
  const auto is_computed = [&](std::string_view name) {
    return !name.empty() && needed.contains(name) && !data.contains(name);
  };
  for (const auto& node : graph.nodes | std::views::reverse) {
    if (std::ranges::any_of(node.outputs, is_computed))
      std::ranges::copy(names_read_by(node), std::inserter(needed, needed.end()));
  }
  std::erase_if(needed, [&](std::string_view name) { return !saves_work || name.empty() || !data.contains(name); });
  return {needed.begin(), needed.end()};
}

}  // namespace dunnock::onnx
