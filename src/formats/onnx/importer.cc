#include "formats/onnx/importer.h"

#include <unordered_map>

#include "formats/onnx/operator.h"
#include "ops/elementwise.h"

namespace dunnock::onnx {
namespace {

// Before opset 7, broadcasting was spelled with attributes.
constexpr int64_t kOldestOpset = 7;

class OnnxModel final : public ModelSource {
 public:
  OnnxModel(const FileBytes& file, const std::optional<std::filesystem::path>& path)
      : file_(file), proto_(parse_model(file, path)) {
    const GraphProto& graph = proto_.graph;
    for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
    for (const NodeProto& node : graph.nodes) {
      for (const std::string_view name : node.outputs) {
        require(name.empty() || producers_.emplace(name, &node).second, "two nodes write the tensor '{}'", name);
      }
    }
    for (const ValueInfoProto& input : graph.inputs) {
      if (!initializers_.contains(input.info.name)) inputs.push_back(input.info);
    }
    for (const ValueInfoProto& output : graph.outputs) outputs.push_back(output.info);
    require(!outputs.empty(), "the model has no outputs");
  }

  std::vector<std::string> blockers(std::span<const std::string> wanted) const override {
    BlockerList found;
    if (const int64_t version = opset(""); version > 0 && version < kOldestOpset) {
      found.add(text("opsets before {} are not supported; upgrade the file with onnx.version_converter", kOldestOpset),
                text("opset {}", version));
    }
    for (const ValueInfoProto& input : proto_.graph.inputs) {
      if (!input.problem.empty()) found.add(input.problem, text("input '{}'", input.info.name));
    }
    for (const NodeProto* node : needed_nodes(wanted)) {
      if (const std::string problem = node_problem(*node); !problem.empty())
        found.add(problem, text("node '{}'", node->name));
    }
    return found.lines();
  }

  TensorInfo describe(const std::string& name) const override {
    for (const auto* list : {&proto_.graph.outputs, &proto_.graph.inputs, &proto_.graph.value_infos}) {
      for (const ValueInfoProto& value : *list) {
        if (value.info.name == name) return value.info;
      }
    }
    require(producers_.contains(name) || initializers_.contains(name), "there is no tensor named '{}'", name);
    return {name, DType::f32, {}, false};
  }

  Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const override {
    std::unordered_map<std::string_view, Value> values;
    for (size_t i = 0; i < inputs.size(); ++i) values[inputs[i].name] = arguments[i];
    const auto value_of = [&](std::string_view name) {
      Value& value = values[name];
      if (!value && !name.empty()) value = lowering.graph().add_constant(initializer(name));
      return value;
    };
    for (const NodeProto* node : needed_nodes(wanted)) {
      lowering.set_origin(node->name);
      const auto place = [&] { return text("node '{}' ({})", node->name, node->op_type); };
      with_context(place, [&] {
        Values operands;
        for (const std::string_view name : node->inputs) operands.push_back(value_of(name));
        const Values results =
            find_operator(*node)->lower(Call(lowering, *node, std::move(operands), opset(node->domain)));
        for (size_t i = 0; i < node->outputs.size(); ++i) {
          if (node->outputs[i].empty()) continue;
          if (i >= results.size()) unsupported("output {} is not supported", i);
          values[node->outputs[i]] = results[i];
        }
      });
    }
    Values results;
    for (const std::string& name : wanted) results.push_back(value_of(name));
    return results;
  }

 private:
  int64_t opset(std::string_view domain) const {
    const auto found = proto_.opsets.find(domain);
    return found != proto_.opsets.end() ? found->second : 0;
  }

  ConstantPtr initializer(std::string_view name) const {
    const auto found = initializers_.find(name);
    require(found != initializers_.end(), "nothing gives the tensor '{}'", name);
    if (!found->second->constant) unsupported("tensor '{}': {}", name, unsupported_type(found->second->element_type));
    return found->second->constant;
  }

  // The nodes that `wanted` depends on, each after those that it reads, whatever their order in the file.
  std::vector<const NodeProto*> needed_nodes(std::span<const std::string> wanted) const {
    enum State : uint8_t { unseen, open, done };
    std::vector<State> states(proto_.graph.nodes.size(), unseen);
    std::vector<std::pair<const NodeProto*, size_t>> stack;
    std::vector<const NodeProto*> order;
    const auto visit = [&](std::string_view name) {
      const auto found = producers_.find(name);
      if (found == producers_.end()) return;
      State& state = states[found->second - proto_.graph.nodes.data()];
      require(state != open, "the graph has a cycle through the tensor '{}'", name);
      if (state == done) return;
      state = open;
      stack.emplace_back(found->second, 0);
    };
    for (const std::string& name : wanted) {
      for (visit(name); !stack.empty();) {
        auto& [node, next] = stack.back();
        if (next < node->inputs.size()) {
          visit(node->inputs[next++]);
          continue;
        }
        states[node - proto_.graph.nodes.data()] = done;
        order.push_back(node);
        stack.pop_back();
      }
    }
    return order;
  }

  FileBytes file_;
  ModelProto proto_;
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, const NodeProto*> producers_;
};

}  // namespace

std::shared_ptr<ModelSource> open(const FileBytes& file, const std::optional<std::filesystem::path>& path) {
  return std::make_shared<OnnxModel>(file, path);
}

}  // namespace dunnock::onnx
