#include "backends/opencl/operations.h"

namespace dunnock::opencl {

const Operation* find_operation(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, Operation> all;
    for (const auto family : {elementwise_operations, movement_operations, indexing_operations, window_operations,
                              row_operations, product_operations, attention_operations, update_operations}) {
      for (const Operation& row : family()) all.emplace(row.name, row);
    }
    return all;
  }();
  const auto found = table.find(node.op());
  return found != table.end() ? &found->second : nullptr;
}

std::string refusal_of(const Node& node, const Target& target) {
  const Operation* operation = find_operation(node);
  if (operation == nullptr) return fmt::format("it has no kernel for {}", node.op());
  for (const plugin::Values& values : {node.inputs(), node.outputs()}) {
    for (const Value& value : values) {
      if (value.elements() == 0) return "it takes no empty tensors";
      if (value.elements() > INT32_MAX / 2) return "it takes tensors of up to 2^30 elements";
      if (value.dtype() == DNK_FLOAT64 && !target.has_double) return "the device has no float64";
    }
  }
  const dnk_dtype dtype = node.input().dtype();
  if (operation->types == Operation::kFloat && dtype != DNK_FLOAT32)
    return fmt::format("it runs {} on float32 only", node.op());
  if (operation->types == Operation::kNumbers && (dtype == DNK_FLOAT16 || dtype == DNK_BFLOAT16))
    return fmt::format("it does not run {} on 16-bit floats", node.op());
  // A quantisation divides and rounds, and has to give the same bits on every backend.
  if (node.op() == "round" && !target.rounds_division) return "the device's division is not exact enough to be rounded";
  const char* reason = operation->refusal != nullptr ? operation->refusal(node) : nullptr;
  return reason != nullptr ? reason : "";
}

}  // namespace dunnock::opencl
