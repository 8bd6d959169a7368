#include "graph/graph.h"

#include <utility>

#include "core/axes.h"
#include "core/check.h"

namespace dunnock {

std::string Op::attributes() const {
  std::vector<Attribute> shown = list_attributes();
  std::erase_if(shown, [](const Attribute& attribute) { return attribute.text.empty(); });
  return join(shown, " ", [](const Attribute& attribute) { return attribute.name + "=" + attribute.text; });
}

Node& Value::producer() const {
  require(producer_, "a required operand is missing");
  return *producer_;
}

const TensorType& Value::type() const {
  return producer().results_[index_].type;
}

int64_t Value::dim(int64_t axis) const {
  return shape()[normalize_axis(axis, rank())];
}

Graph& Value::graph() const {
  return producer().graph();
}

Values Node::outputs() const {
  Values values;
  for (int i = 0; i < output_count(); ++i) values.push_back(output(i));
  return values;
}

Types Node::output_types() const {
  Types types;
  for (const Result& result : results_) types.push_back(result.type);
  return types;
}

Node* sole_reader(Value value) {
  const Uses& uses = uses_of(value);
  for (const Use& use : uses) {
    if (use.node != uses[0].node) return nullptr;
  }
  return uses.empty() ? nullptr : uses[0].node;
}

GraphObserver::GraphObserver(Graph& graph) : graph_(graph) {
  graph_.observers_.push_back(this);
}

GraphObserver::~GraphObserver() {
  std::erase(graph_.observers_, this);
}

Node& add_node(OpPtr op, Values inputs) {
  require(!inputs.empty(), "{} needs at least one operand", op->name());
  Graph& graph = inputs[0].graph();
  return graph.add(std::move(op), std::move(inputs));
}

Node& Graph::add(OpPtr op, Values inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  for (const Value input : inputs) {
    require(&input.graph() == this && !input.producer().erased_, "an operand of {} is not in this graph", op->name());
  }
  Types types = op->infer(inputs);
  for (const TensorType& type : types) type.validate();

  Node& node = nodes_.emplace_back(&arena_);
  order_.push_back(&node);
  is_ordered_ = false;
  node.graph_ = this;
  node.id_ = id_limit() - 1;
  node.constant_ = op->is_pure() && std::all_of(inputs.begin(), inputs.end(), is_constant);
  node.weight_ = op->is_pure() ? std::all_of(inputs.begin(), inputs.end(), is_weight)
                               : op->as<InputOp>() && op->as<InputOp>()->is_parameter;
  node.op_ = std::move(op);
  node.results_.reserve(types.size());
  for (const TensorType& type : types) node.results_.push_back({type, Uses(&arena_)});
  node.inputs_.assign(inputs.begin(), inputs.end());
  node.use_slots_.resize(node.inputs_.size());
  for (int i = 0; i < std::ssize(node.inputs_); ++i) connect({&node, i}, node.inputs_[i]);
  for (GraphObserver* observer : observers_) observer->on_added(node);
  return node;
}

Value Graph::add_input(const std::string& name, const TensorType& type, bool is_parameter) {
  type.validate();
  const auto op = std::make_shared<InputOp>(name, type, is_parameter);
  require(!input_names_.contains(name), "two inputs are named '{}'", name);
  inputs_.push_back(&add(op, {}));
  input_names_.insert(op->label);
  return inputs_.back()->output();
}

void Graph::add_output(const std::string& name, Value value) {
  require(value && &value.graph() == this, "the output '{}' is not in this graph", name);
  const auto op = std::make_shared<OutputOp>(name);
  require(!output_names_.contains(name), "two outputs are named '{}'", name);
  outputs_.push_back(&add(op, {value}));
  output_names_.insert(op->label);
}

Types Graph::output_types() const {
  Types types;
  for (const Node* output : outputs_) types.push_back(output->input(0).type());
  return types;
}

Value Graph::add_constant(ConstantPtr constant) {
  return add(std::make_shared<ConstantOp>(std::move(constant)), {}).output();
}

void Graph::connect(Use use, Value value) {
  Uses& uses = value.producer().results_[value.index()].uses;
  is_ordered_ = false;
  use.node->inputs_[use.index] = value;
  use.node->use_slots_[use.index] = static_cast<int>(uses.size());
  uses.push_back(use);
}

void Graph::disconnect(Use use) {
  const Value value = use.node->inputs_[use.index];
  Uses& uses = value.producer().results_[value.index()].uses;
  const int slot = use.node->use_slots_[use.index];
  uses[slot] = uses.back();
  uses[slot].node->use_slots_[uses[slot].index] = slot;
  uses.pop_back();
}

void Graph::redirect(Use use, Value to) {
  disconnect(use);
  connect(use, to);
}

void Graph::replace(Value from, Value to) {
  require(from.type() == to.type(), "a value of type {} cannot stand in for {}", to.type(), from.type());
  if (from == to) return;
  Uses& uses = from.producer().results_[from.index()].uses;
  for (const Use& use : uses) connect(use, to);
  uses.clear();
}

void Graph::erase(Node& node) {
  require(node.graph_ == this && !node.erased_, "the node to erase is not in this graph");
  for (const Node::Result& result : node.results_) {
    require(result.uses.empty(), "cannot erase {} while its result is read", node.op().name());
  }
  for (GraphObserver* observer : observers_) observer->on_erased(node);
  for (int i = 0; i < std::ssize(node.inputs_); ++i) disconnect({&node, i});
  if (const auto* input = node.as<InputOp>()) {
    input_names_.erase(input->label);
    std::erase(inputs_, &node);
  } else if (const auto* output = node.as<OutputOp>()) {
    output_names_.erase(output->label);
    std::erase(outputs_, &node);
  }
  node.erased_ = true;
  is_ordered_ = false;
  node.folded.clear();
}

void Graph::erase_if_unused(Node& node) {
  const auto stays = [](const Node& candidate) {
    return candidate.erased_ ||
           std::ranges::any_of(candidate.results_, [](const Node::Result& result) { return !result.uses.empty(); });
  };
  pending_ = {&node};
  while (!pending_.empty()) {
    Node& next = *pending_.back();
    pending_.pop_back();
    if (stays(next)) continue;
    if (next.as<InputOp>() || next.as<OutputOp>()) continue;
    erase(next);
    for (const Value input : next.inputs_) pending_.push_back(&input.producer());
  }
}

Nodes Graph::topological_order() const {
  if (is_ordered_) return order_;
  Nodes order;
  order.reserve(order_.size());
  std::vector<uint8_t> seen(nodes_.size());
  std::vector<Use> stack;
  const auto visit = [&](Node* root) {
    if (root->erased_ || std::exchange(seen[root->id_], 1) != 0) return;
    stack.push_back({root, 0});
    while (!stack.empty()) {
      Use& top = stack.back();
      if (top.index == std::ssize(top.node->inputs_)) {
        order.push_back(top.node);
        stack.pop_back();
        continue;
      }
      Node& input = top.node->inputs_[top.index++].producer();
      if (std::exchange(seen[input.id_], 1) == 0) stack.push_back({&input, 0});
    }
  };
  for (Node* input : inputs_) visit(input);
  for (Node* output : outputs_) visit(output);
  for (Node* node : order_) visit(node);
  order_ = order;
  is_ordered_ = true;
  return order;
}

Values Graph::inline_graph(const Graph& other, Inputs inputs,
                           const std::function<Value(const ConstantPtr&)>& stand_in) {
  require(inputs.size() == other.inputs_.size(), "a graph with {} inputs was given {}", other.inputs_.size(),
          inputs.size());
  std::vector<Value> first_result(other.id_limit());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& expected = other.inputs_[i]->output().type();
    require(inputs[i].type() == expected, "input {} is {}, not {}", i, inputs[i].type(), expected);
    first_result[other.inputs_[i]->id_] = inputs[i];
  }
  const auto mapped = [&](Value value) {
    const Value first = first_result[value.producer().id_];
    return value.index() == 0 ? first : first.producer().output(value.index());
  };
  for (const Node* node : other.topological_order()) {
    if (stand_in && node->as<ConstantOp>()) first_result[node->id_] = stand_in(node->as<ConstantOp>()->constant);
    if (first_result[node->id_] || node->as<OutputOp>()) continue;
    Values operands = node->operands();
    for (Value& operand : operands) operand = mapped(operand);
    Node& copy = add(node->op_, std::move(operands));
    copy.origins.append_range(node->origins);
    first_result[node->id_] = copy.output();
  }
  Values results;
  for (const Node* output : other.outputs_) results.push_back(mapped(output->input(0)));
  return results;
}

std::unique_ptr<Graph> Graph::clone() const {
  auto copy = std::make_unique<Graph>();
  Values inputs;
  for (const Node* input : inputs_)
    inputs.push_back(copy->add_input(input->as<InputOp>()->label, input->output().type(), input->is_weight()));
  const Values results = copy->inline_graph(*this, inputs);
  for (size_t i = 0; i < results.size(); ++i) copy->add_output(outputs_[i]->as<OutputOp>()->label, results[i]);
  return copy;
}

}  // namespace dunnock
