#include "formats/onnx/graph_index.h"

#include "formats/onnx/operator.h"

namespace dunnock::onnx {
namespace {

// Exporters repeat the same shape arithmetic in every layer. Nodes with equal keys give the same.
std::optional<Digest> repeat_key(const GraphIndex::NodeEntry& entry) {
  const NodeProto& node = *entry.proto;
  // The operators of plug-ins all have one entry, with no name.
  const bool is_ours = entry.known != nullptr && !entry.known->name.empty() && entry.function == nullptr;
  constexpr size_t kMostAttributes = 2;  // A node with more is a layer.
  if (!is_ours || node.attributes.size() > kMostAttributes || entry.outputs.size() != 1 || entry.outputs[0] < 0)
    return std::nullopt;
  Digest key = Digest{}.then(entry.known->name, entry.reads);
  for (const AttributeProto& attribute : node.attributes) {
    const bool is_tensor = attribute.tensor && attribute.tensor->constant;
    if (!attribute.refers_to.empty() || (!is_tensor && attribute.ints.empty())) return std::nullopt;
    key = key.then(attribute.name, attribute.ints, is_tensor ? attribute.tensor->constant->identity() : Digest{});
  }
  return key;
}

}  // namespace

int GraphIndex::find(std::string_view name) const {
  const auto found = numbers.find(name);
  return found != numbers.end() ? found->second : -1;
}

std::vector<const GraphIndex::NodeEntry*> GraphIndex::needed_nodes(const std::vector<int>& wanted) const {
  if (wanted != outputs) return find_needed(wanted);
  const std::lock_guard lock(mutex_);
  if (for_outputs_.empty()) for_outputs_ = find_needed(wanted);
  return for_outputs_;
}

std::vector<const GraphIndex::NodeEntry*> GraphIndex::find_needed(const std::vector<int>& wanted) const {
  enum State : uint8_t { unseen, open, done };
  std::vector<State> states(nodes.size(), unseen);
  std::vector<std::pair<int, size_t>> stack;
  std::vector<const NodeEntry*> order;
  const auto visit = [&](int tensor) {
    const int producer = tensor >= 0 ? tensors[tensor].producer : -1;
    if (producer < 0 || states[producer] == done) return;
    require(states[producer] != open, "the graph has a cycle through the tensor '{}'", tensors[tensor].name);
    states[producer] = open;
    stack.emplace_back(producer, 0);
  };
  for (const int tensor : wanted) {
    for (visit(tensor); !stack.empty();) {
      auto& [node, next] = stack.back();
      if (next < nodes[node].reads.size()) {
        visit(nodes[node].reads[next++]);
        continue;
      }
      states[node] = done;
      order.push_back(&nodes[node]);
      stack.pop_back();
    }
  }
  return order;
}

ModelIndex::ModelIndex(const ModelProto& model, bool merges_repeats) : merges_repeats_(merges_repeats) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.signature.domain, function.signature.op_type, function.signature.overload}] = &function;
  }
  add(model.graph);
  for (const FunctionProto& function : model.functions) {
    add(function.body);
    for (const AttributeProto& fallback : function.signature.attributes) {
      if (fallback.graph) add(*fallback.graph);
    }
  }
}

std::vector<std::string_view> ModelIndex::add(const GraphProto& graph) {
  GraphIndex& index = graphs_[&graph];
  const size_t likely = graph.inputs.size() + graph.initializers.size() + graph.nodes.size();
  index.numbers.reserve(likely);
  index.tensors.reserve(likely);
  index.nodes.reserve(graph.nodes.size());
  const auto number = [&](std::string_view name) {
    if (name.empty()) return -1;
    const auto [entry, is_new] = index.numbers.try_emplace(name, index.tensors.size());
    if (is_new) index.tensors.push_back({name});
    return entry->second;
  };
  for (const ValueInfoProto& input : graph.inputs) index.inputs.push_back(number(input.info.name));
  const size_t given = index.tensors.size();
  for (const ValueInfoProto& output : graph.outputs) index.outputs.push_back(number(output.info.name));
  for (const TensorProto& tensor : graph.initializers) {
    if (const int own = number(tensor.name); own >= 0) index.tensors[own].initializer = &tensor;
  }

  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<Digest, int, Digest::Hash> first_with_key(graph.nodes.size(), &arena);
  std::pmr::unordered_map<int, int> first_of(&arena);
  for (const NodeProto& node : graph.nodes) {
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    GraphIndex::NodeEntry entry = {
        &node, {}, {}, find_operator(node), function != functions_.end() ? function->second : nullptr};
    entry.reads.reserve(node.inputs.size());
    std::ranges::transform(node.inputs, std::back_inserter(entry.reads), number);
    std::ranges::transform(node.outputs, std::back_inserter(entry.outputs), number);
    for (int& read : entry.reads) {
      if (const auto first = first_of.find(read); first != first_of.end()) read = first->second;
    }
    const bool draws = is_random(node);
    if (const std::optional<Digest> key =
            draws || node.op_type == "Dropout" || !merges_repeats_ ? std::nullopt : repeat_key(entry)) {
      const auto [first, is_new] = first_with_key.try_emplace(*key, entry.outputs[0]);
      if (!is_new) first_of[entry.outputs[0]] = first->second;
    }
    for (const int output : entry.outputs) {
      if (output < 0) continue;
      require(index.tensors[output].producer < 0, "two nodes write the tensor '{}'", index.tensors[output].name);
      index.tensors[output].producer = static_cast<int>(index.nodes.size());
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) std::ranges::transform(add(*attribute.graph), std::back_inserter(entry.reads), number);
    }
    index.nodes.push_back(std::move(entry));
    draws_random_numbers_ |= draws;
  }

  std::vector<std::string_view> outer;
  for (const GraphIndex::TensorEntry& tensor : std::span(index.tensors).subspan(given)) {
    if (tensor.producer < 0 && tensor.initializer == nullptr) outer.push_back(tensor.name);
  }
  return outer;
}

}  // namespace dunnock::onnx
