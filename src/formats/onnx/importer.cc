#include "formats/onnx/importer.h"

#include <unordered_set>

#include "dunnock/ops.h"
#include "formats/onnx/operator.h"
#include "formats/onnx/scope.h"

namespace dunnock::onnx {
namespace {

// Before opset 7, broadcasting and more was spelled with attributes that we do not know. Older files open if they
// use none of those.
constexpr int64_t kOldestOpset = 7;

// Looks through a graph and all that it calls.
class BlockerSearch {
 public:
  explicit BlockerSearch(const ModelIndex& model) : model_(model) {}

  void search(const GraphProto& graph, const std::vector<int>& wanted) {
    search_one(graph, wanted);
    while (!pending_.empty()) {
      const GraphProto& next = *pending_.back();
      pending_.pop_back();
      search_one(next, model_.of(next).outputs);
    }
  }

  BlockerList found;

 private:
  void search_one(const GraphProto& graph, const std::vector<int>& wanted) {
    const GraphIndex& index = model_.of(graph);
    for (const ValueInfoProto& input : graph.inputs) {
      if (!input.problem.empty()) found.add(input.problem, text("input '{}'", input.info.name));
    }
    for (const GraphIndex::NodeEntry* entry : index.needed_nodes(wanted)) {
      const NodeProto* node = entry->proto;
      const FunctionProto* function = entry->function;
      const std::string problem = function != nullptr ? "" : node_problem(*node);
      if (!problem.empty()) found.add(problem, text("node '{}'", node->name));
      for (const int tensor : entry->reads) {
        const TensorProto* stored = tensor >= 0 ? index.tensors[tensor].initializer : nullptr;
        if (stored != nullptr && !stored->constant && !(stored->codes && node->op_type == "DequantizeLinear"))
          found.add(unsupported_type(stored->element_type), text("tensor '{}'", stored->name));
      }
      if (function != nullptr && seen_.insert(function).second) pending_.push_back(&function->body);
      for (const AttributeProto& attribute : node->attributes) {
        if (attribute.graph) pending_.push_back(attribute.graph.get());
      }
    }
  }

  const ModelIndex& model_;
  std::vector<const GraphProto*> pending_;
  std::unordered_set<const FunctionProto*> seen_;
};

int64_t count_entries(const GraphProto& graph) {
  int64_t count = std::ssize(graph.nodes) + std::ssize(graph.initializers) + std::ssize(graph.value_infos);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes)
      count += attribute.graph ? count_entries(*attribute.graph) : attribute.tensor ? 1 : 0;
  }
  return count;
}

class OnnxModel final : public ModelSource {
 public:
  explicit OnnxModel(ModelProto proto) : proto_(std::move(proto)), index_(proto_) {
    file_bytes = proto_.file_bytes;
    family = proto_.family;
    entries = count_entries(proto_.graph);
    for (const FunctionProto& function : proto_.functions) entries += count_entries(function.body);
    for (const ValueInfoProto& input : proto_.graph.inputs) {
      if (main().tensors[number_of(input.info.name)].initializer == nullptr) inputs.push_back(input.info);
    }
    for (const ValueInfoProto& output : proto_.graph.outputs) outputs.push_back(output.info);
    require(!outputs.empty(), "the model has no outputs");
  }

  const ModelProto& proto() const { return proto_; }

  std::vector<std::string> blockers(std::span<const std::string> wanted) const override {
    BlockerSearch search(index_);
    if (const auto version = proto_.opsets.find(""); version != proto_.opsets.end() && version->second < kOldestOpset) {
      const auto uses_old_form = [](const NodeProto& node) { return !node_problem(node).empty(); };
      if (std::ranges::any_of(proto_.graph.nodes, uses_old_form)) {
        search.found.add(text("upgrade it to opset {} or later with onnx.version_converter", kOldestOpset),
                         text("the file has opset {}", version->second));
      }
    }
    search.search(proto_.graph, numbers_of(wanted));
    return search.found.lines();
  }

  TensorInfo describe(const std::string& name) const override {
    for (const auto* list : {&proto_.graph.outputs, &proto_.graph.inputs}) {
      for (const ValueInfoProto& value : *list) {
        if (value.info.name == name) return value.info;
      }
    }
    number_of(name);
    return find_value_info(proto_.graph, name).value_or(TensorInfo{name, DType::f32, {}, false});
  }

  std::vector<FileNode> nodes_for(const std::string& tensor) const override {
    std::vector<FileNode> nodes;
    for (const GraphIndex::NodeEntry* entry : main().needed_nodes({number_of(tensor)})) {
      const NodeProto& node = *entry->proto;
      nodes.push_back({std::string(node.name),
                       std::string(node.op_type),
                       {node.inputs.begin(), node.inputs.end()},
                       {node.outputs.begin(), node.outputs.end()}});
      std::erase(nodes.back().outputs, "");
    }
    return nodes;
  }

  std::map<std::string, ConstantPtr> stored_tensors() const override {
    std::map<std::string, ConstantPtr> all;
    for (const TensorProto& tensor : proto_.graph.initializers) {
      if (const ConstantPtr& value = tensor.codes_or_constant()) all.emplace(tensor.name, value);
    }
    for (const NodeProto& node : proto_.graph.nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.tensor && attribute.tensor->constant && !node.outputs.empty())
          all.emplace(node.outputs[0], attribute.tensor->constant);
      }
    }
    return all;
  }

  // The number of runs so far is the step of the random numbers.
  std::vector<Tensor> initial_state() const override {
    return std::vector(index_.draws_random_numbers() ? 1 : 0, Tensor::zeros({DType::i64, {}}));
  }

  Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const override {
    const Value run_number = index_.draws_random_numbers() ? arguments.back() : Value();
    Scope scope({index_, proto_.opsets, run_number}, proto_.graph, lowering);
    for (size_t i = 0; i < inputs.size(); ++i) scope.bind(number_of(inputs[i].name), arguments[i]);
    Values results = scope.lower(numbers_of(wanted));
    if (run_number) results.push_back(run_number + 1);
    return results;
  }

 private:
  const GraphIndex& main() const { return index_.of(proto_.graph); }

  int number_of(std::string_view name) const {
    const int number = main().find(name);
    require(number >= 0, "there is no tensor named '{}'", name);
    return number;
  }

  std::vector<int> numbers_of(std::span<const std::string> names) const {
    std::vector<int> numbers;
    for (const std::string& name : names) numbers.push_back(number_of(name));
    return numbers;
  }

  ModelProto proto_;
  ModelIndex index_;
};

}  // namespace

std::shared_ptr<ModelSource> open(const FileBytes& file, const std::optional<std::filesystem::path>& path) {
  const auto model = std::make_shared<OnnxModel>(parse_model(file, path));
  model->content = model->proto().external_identity;
  return model;
}

Model model_of(ModelProto proto, const std::string& label) {
  const auto source = std::make_shared<OnnxModel>(std::move(proto));
  source->label = label;
  return Model(source);
}

const ModelProto* proto_of(const ModelSource& source) {
  const auto* model = dynamic_cast<const OnnxModel*>(&source);
  return model != nullptr ? &model->proto() : nullptr;
}

std::vector<OperatorInfo> list_operators() {
  std::vector<OperatorInfo> list;
  for (const Operator& row : operators()) list.push_back({"onnx", std::string(row.name), std::string(row.attributes)});
  return list;
}

}  // namespace dunnock::onnx
