#include "formats/tflite/translator.h"

#include <ranges>

#include "formats/tflite/operator.h"
#include "formats/tflite/quantization.h"
#include "ops/constants.h"

namespace dunnock::tflite {
namespace {

Value stored_value(Graph& graph, const FileTensor& tensor) {
  if (tensor.constant) return graph.add_constant(tensor.constant);
  require(tensor.stored_shape.contains(0), "nothing gives the tensor '{}'", tensor.info.name);
  return full(graph, tensor.info.dtype, tensor.stored_shape, 0);
}

}  // namespace

std::pair<std::string_view, std::string_view> resource_name(const schema::Operator& op) {
  const auto* options = op.builtin_options_as_VarHandleOptions();
  require(options, "a VAR_HANDLE has no name");
  return {view_of(options->container()), view_of(options->shared_name())};
}

VariableTable::VariableTable(const File& file) {
  const auto next = [&] { return static_cast<int>(initial_types.size()); };
  for (const FileGraph& graph : file.graphs) {
    for (const FileTensor& tensor : graph.tensors) {
      if (!tensor.is_variable) continue;
      tensors[&tensor] = next();
      initial_types.push_back({tensor.info.dtype, tensor.stored_shape});
    }
    for (const FileOperator& op : graph.operators) {
      if (op.type != "VAR_HANDLE") continue;
      if (resources.emplace(resource_name(*op.stored), next()).second) initial_types.push_back({DType::f32, {0}});
    }
  }
}

std::vector<const FileOperator*> needed_operators(const FileGraph& graph, const std::vector<int>& wanted) {
  std::vector<bool> needed(graph.tensors.size());
  for (const int index : wanted) needed[index] = true;
  std::vector<const FileOperator*> order;
  for (const auto& op : graph.operators | std::views::reverse) {
    const bool may_assign = op.outputs.empty() || op.type == "IF" || op.type == "WHILE";
    if (!may_assign && std::ranges::none_of(op.outputs, [&](int index) { return needed[index]; })) continue;
    order.push_back(&op);
    for (const int index : op.inputs) {
      if (index >= 0) needed[index] = true;
    }
  }
  std::ranges::reverse(order);
  return order;
}

Values Translator::lower(Lowering& lowering, const FileGraph& graph, const std::vector<int>& inputs,
                         const Values& arguments, const std::vector<int>& wanted) {
  require(arguments.size() == inputs.size(), "its graph takes {} input(s), but is given {}", inputs.size(),
          arguments.size());
  Values values(graph.tensors.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[inputs[i]] = lowering.local(arguments[i]);
  const auto value_of = [&](int index) {
    if (index < 0) return Value();
    if (!values[index] && graph.tensors[index].is_variable) return variable(lowering, graph.tensors[index]);
    if (!values[index]) values[index] = stored_value(lowering.graph(), graph.tensors[index]);
    return values[index];
  };

  const std::vector<const FileOperator*> order = needed_operators(graph, wanted);
  std::span<const FileOperator* const> rest = order;
  const Lowering::Frame frame(lowering, [&](Values& live) {
    const auto list = [&](const std::vector<int>& indices) {
      for (const int index : indices) live.push_back(index >= 0 ? values[index] : Value());
    };
    for (const FileOperator* op : rest) list(op->inputs);
    list(wanted);
    live.append_range(variables_);
  });
  for (; !rest.empty(); rest = rest.subspan(1)) {
    const FileOperator& op = *rest[0];
    lowering.set_origin(op.name);
    lowering.count_node();
    const auto place = [&] { return text("node '{}' ({})", op.name, op.type); };
    with_context(place, [&] {
      Values operands;
      for (const int index : op.inputs) operands.push_back(value_of(index));
      const Operator* known = find_operator(op.type);
      if (known == nullptr) unsupported("the operator is not supported");
      const Values results =
          known->lower(Call(*this, lowering, graph, op, real_operands(graph, op, std::move(operands))));
      require(results.size() >= op.outputs.size(), "it has {} outputs, not {}", results.size(), op.outputs.size());
      for (size_t i = 0; i < op.outputs.size(); ++i)
        values[op.outputs[i]] = stored_result(graph.tensors[op.outputs[i]], results[i]);
    });
  }
  Values results;
  for (const int index : wanted) results.push_back(value_of(index));
  return results;
}

Values Translator::call(Lowering& lowering, int graph, const Values& arguments) {
  const FileGraph& called = file_.graph(graph);
  return lower(lowering, called, called.inputs, arguments, called.outputs);
}

Value& Translator::variable(const Lowering& lowering, int64_t number) {
  if (lowering.is_nested()) throw CannotNest();
  require(number >= 0 && number < std::ssize(variables_), "there is no variable {}", number);
  return variables_[number];
}

}  // namespace dunnock::tflite
