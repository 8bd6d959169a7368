#include "formats/tflite/importer.h"

#include "formats/tflite/operator.h"
#include "ops/constants.h"

namespace dunnock::tflite {
namespace {

class TfliteModel final : public ModelSource {
 public:
  explicit TfliteModel(const FileBytes& file) : file_(file), graphs_(read_graphs(file)) {
    for (const int index : main().inputs) inputs.push_back(main().tensors[index].info);
    for (const int index : main().outputs) outputs.push_back(main().tensors[index].info);
    require(!outputs.empty(), "the model has no outputs");
  }

  std::vector<std::string> blockers(std::span<const std::string> wanted) const override {
    BlockerList found;
    std::vector<bool> reported(main().tensors.size());
    const auto check = [&](const std::vector<int>& tensors) {
      for (const int index : tensors) {
        if (index < 0 || reported[index] || main().tensors[index].problem.empty()) continue;
        reported[index] = true;
        found.add(main().tensors[index].problem, text("tensor '{}'", main().tensors[index].info.name));
      }
    };
    check(main().inputs);
    for (const FileOperator* op : needed_operators(wanted)) {
      if (!find_operator(op->type))
        found.add(text("the operator {} is not supported", op->type), text("node '{}'", op->name));
      check(op->inputs);
      check(op->outputs);
    }
    return found.lines();
  }

  TensorInfo describe(const std::string& name) const override { return main().tensors[index_of(name)].info; }

  Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const override {
    Values values(main().tensors.size());
    for (size_t i = 0; i < arguments.size(); ++i) values[main().inputs[i]] = arguments[i];
    const auto value_of = [&](int index) {
      if (index >= 0 && !values[index]) values[index] = stored_value(lowering.graph(), main().tensors[index]);
      return index >= 0 ? values[index] : Value();
    };
    for (const FileOperator* op : needed_operators(wanted)) {
      lowering.set_origin(op->name);
      const auto place = [&] { return text("node '{}' ({})", op->name, op->type); };
      with_context(place, [&] {
        Values operands;
        for (const int index : op->inputs) operands.push_back(value_of(index));
        const Values results = find_operator(op->type)->lower(Call(lowering, main(), *op, std::move(operands)));
        require(results.size() >= op->outputs.size(), "it has {} outputs, not {}", results.size(), op->outputs.size());
        for (size_t i = 0; i < op->outputs.size(); ++i) values[op->outputs[i]] = results[i];
      });
    }
    Values results;
    for (const std::string& name : wanted) results.push_back(value_of(index_of(name)));
    return results;
  }

 private:
  const FileGraph& main() const { return graphs_[0]; }

  static Value stored_value(Graph& graph, const FileTensor& tensor) {
    if (tensor.constant) return graph.add_constant(tensor.constant);
    require(tensor.stored_shape.contains(0), "nothing gives the tensor '{}'", tensor.info.name);
    return full(graph, tensor.info.dtype, tensor.stored_shape, 0);
  }

  int index_of(const std::string& name) const {
    const auto& tensors = main().tensors;
    const auto found = std::ranges::find(
        tensors, name, [](const FileTensor& tensor) -> auto& { return tensor.info.name; });
    require(found != tensors.end(), "there is no tensor named '{}'", name);
    return static_cast<int>(found - tensors.begin());
  }

  // The operators that `wanted` depends on, in the order of the file, which is an order of execution.
  std::vector<const FileOperator*> needed_operators(std::span<const std::string> wanted) const {
    std::vector<bool> needed(main().tensors.size());
    for (const std::string& name : wanted) needed[index_of(name)] = true;
    std::vector<const FileOperator*> order;
    for (auto op = main().operators.rbegin(); op != main().operators.rend(); ++op) {
      const auto is_needed = [&](int index) { return needed[index]; };
      if (!op->outputs.empty() && std::ranges::none_of(op->outputs, is_needed)) continue;
      order.push_back(&*op);
      for (const int index : op->inputs) {
        if (index >= 0) needed[index] = true;
      }
    }
    std::reverse(order.begin(), order.end());
    return order;
  }

  FileBytes file_;
  std::vector<FileGraph> graphs_;
};

}  // namespace

bool has_signature(std::string_view bytes) {
  return bytes.size() >= 8 && schema::ModelBufferHasIdentifier(bytes.data());
}

std::shared_ptr<ModelSource> open(const FileBytes& file) {
  return std::make_shared<TfliteModel>(file);
}

}  // namespace dunnock::tflite
