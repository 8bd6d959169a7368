// A mutable graph of ops on tensors of concrete type.
#pragma once

#include <deque>
#include <string_view>
#include <unordered_set>

#include "core/memory.h"
#include "graph/op.h"

namespace dunnock {

// Input `index` of `node`.
struct Use {
  Node* node;
  int index;
};

// The lists inside nodes come from one arena for each graph, since a new input shape has to be planned in microseconds
// a node.
using Uses = std::pmr::vector<Use>;
// The names, in the model's file, of the nodes whose work one node does. The model owns the characters.
using Origins = std::pmr::vector<std::string_view>;

class Node {
 public:
  explicit Node(std::pmr::memory_resource* arena)
      : origins(arena), folded(arena), inputs_(arena), use_slots_(arena), results_(arena) {}

  const Op& op() const { return *op_; }
  const OpPtr& shared_op() const { return op_; }
  template <class T>
  const T* as() const {
    return op_->as<T>();
  }

  Inputs inputs() const { return inputs_; }
  // A copy of the inputs.
  Values operands() const { return {inputs_.begin(), inputs_.end()}; }
  // An absent Value if there are fewer inputs.
  Value input(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  int output_count() const { return static_cast<int>(results_.size()); }
  Value output(int index = 0) const { return {const_cast<Node*>(this), index}; }
  Values outputs() const;
  Types output_types() const;
  const Uses& uses(int output = 0) const { return results_[output].uses; }

  Graph& graph() const { return *graph_; }
  // Counts up from 0 in the order of creation, and is never reused.
  int id() const { return id_; }
  bool is_erased() const { return erased_; }
  // True if it depends on constants alone.
  bool is_constant() const { return constant_; }
  // True if it depends on constants and parameters alone.
  bool is_weight() const { return weight_; }
  // False for inputs, outputs and stored constants.
  bool is_operation() const { return !as<InputOp>() && !as<OutputOp>() && !as<ConstantOp>(); }

  Origins origins;
  std::string_view backend;  // Empty until it is placed.
  // The results of a constant node, once src/eval/ has been asked for them.
  std::pmr::vector<ConstantPtr> folded;

 private:
  friend class Graph;
  friend class Value;

  struct Result {
    TensorType type;
    Uses uses;
  };

  Graph* graph_ = nullptr;
  OpPtr op_;
  std::pmr::vector<Value> inputs_;
  std::pmr::vector<int> use_slots_;  // Where each input's Use stands in its value's list, for removal in constant time.
  std::pmr::vector<Result> results_;
  int id_ = 0;
  bool erased_ = false;
  bool constant_ = false;
  bool weight_ = false;
};

using Nodes = std::vector<Node*>;

inline const Uses& uses_of(Value value) {
  return value.producer().uses(value.index());
}

// True if its content is known before any run, as that of an empty tensor always is.
inline bool is_constant(Value value) {
  return value.producer().is_constant() || value.shape().contains(0);
}

inline bool is_weight(Value value) {
  return value.producer().is_weight() || is_constant(value);
}

// The one node that reads `value`, or null if there are none or several.
Node* sole_reader(Value value);

// The op behind `value`, if it is a T.
template <class T>
const T* produced_by(Value value) {
  return value ? value.producer().as<T>() : nullptr;
}

struct ValueHash {
  size_t operator()(Value value) const { return static_cast<size_t>(value.producer().id()) * 31 + value.index(); }
};

// Is told of each change to a graph for as long as it lives.
class GraphObserver {
 public:
  explicit GraphObserver(Graph& graph);
  GraphObserver(const GraphObserver&) = delete;
  GraphObserver& operator=(const GraphObserver&) = delete;
  virtual ~GraphObserver();

  virtual void on_added(Node& /*node*/) {}
  virtual void on_erased(Node& /*node*/) {}

 private:
  Graph& graph_;
};

// Nodes point back at their graph, so it neither moves nor copies; see clone(). One thread may use it at a time.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // Throws if the op does not accept these inputs. Absent inputs at the end are dropped.
  Node& add(OpPtr op, Values inputs);
  // Names are unique among inputs, and among outputs.
  Value add_input(const std::string& name, const TensorType& type, bool is_parameter = false);
  void add_output(const std::string& name, Value value);
  Value add_constant(ConstantPtr constant);
  Value add_constant(Tensor tensor) { return add_constant(Constant::of(std::move(tensor))); }

  // Makes every reader of `from` read `to`, which has the same type and must not depend on `from`.
  void replace(Value from, Value to);
  // The same for one reader.
  void redirect(Use use, Value to);
  // Erases a node that nothing reads. Its memory stays valid as long as the graph.
  void erase(Node& node);
  // Erases an operation or constant if nothing reads it, and then in turn what only it read.
  void erase_if_unused(Node& node);

  // Adds the operations of `other`, with `inputs` in place of its inputs. Returns what its outputs became. `stand_in`
  // may give a value to take the place of a constant.
  Values inline_graph(const Graph& other, Inputs inputs,
                      const std::function<Value(const ConstantPtr&)>& stand_in = nullptr);
  std::unique_ptr<Graph> clone() const;

  const Nodes& inputs() const { return inputs_; }
  const Nodes& outputs() const { return outputs_; }
  Types output_types() const;
  // Every node after those that it reads. Inputs come first, and a producer stands close to its first reader.
  Nodes topological_order() const;
  Node& node(int id) { return nodes_[id]; }
  // One more than the highest node id.
  int id_limit() const { return static_cast<int>(nodes_.size()); }

 private:
  friend class GraphObserver;

  void connect(Use use, Value value);
  void disconnect(Use use);

  PieceAllocator arena_;
  std::pmr::deque<Node> nodes_{&arena_};
  // Every live node, and perhaps erased ones. Passes ask for the order far more often than they change it.
  mutable Nodes order_;
  mutable bool is_ordered_ = true;
  Nodes inputs_;
  Nodes outputs_;
  // The ops own the characters.
  std::pmr::unordered_set<std::string_view> input_names_{&arena_};
  std::pmr::unordered_set<std::string_view> output_names_{&arena_};
  Nodes pending_;  // For erase_if_unused.
  std::vector<GraphObserver*> observers_;
};

// Adds a node to the graph of its first input.
Node& add_node(OpPtr op, Values inputs);

// The same for an op with one result, made from its attributes.
template <class T>
Value apply(typename T::Attributes attributes, Values inputs) {
  return add_node(std::make_shared<T>(std::move(attributes)), std::move(inputs)).output();
}

}  // namespace dunnock
