// The state of turning a model into a graph, for one set of input shapes.
#pragma once

#include <functional>
#include <unordered_map>

#include "graph/origins.h"

namespace dunnock {

// Thrown when a shape or a branch depends on a value that only a run can give. The graph so far then becomes a stage
// that computes the value. After it, the model is lowered again from the start, with the value among the answers.
struct NeedsValue {
  Value value;
  Values live;  // What later nodes may read, and is worth keeping. Anything else is computed again if it is read.
};

// Thrown when the body of a branch or a loop cannot be a graph of its own, so it has to be spelled out in its parent.
struct CannotNest {};

// How a model is lowered for a trainer. Counted loops are spelled out, and an LSTM is one op.
struct TrainingMode {
  Value step = {};  // The operand of Random. With one, dropout is on.
  bool has_live_batch_norm = false;
  // Each running statistic, and its next value.
  std::vector<std::pair<Value, Value>> statistics = {};
};

class Lowering {
 public:
  // `answers` are the contents of the values that earlier stages were asked for, in order.
  explicit Lowering(Graph& graph, std::span<const Tensor> answers = {}, TrainingMode* training = nullptr)
      : graph_(graph), answers_(answers), training_(training), watcher_(graph, *this) {}
  // For the body of a branch or a loop.
  Lowering(Graph& graph, Lowering& parent) : graph_(graph), parent_(&parent), watcher_(graph, *this) {}

  Graph& graph() const { return graph_; }
  // Null for inference.
  TrainingMode* training() { return root().training_; }
  bool is_nested() const { return parent_ != nullptr; }
  // Names the file's node that is being lowered.
  void set_origin(std::string_view name) { root().origin_ = name; }

  // A value of this graph or of one around it, as a value of this graph.
  Value local(Value value);
  // The parent's values behind the inputs that local() has added.
  const Values& captures() const { return captures_; }

  // The content of a value that decides a shape or a branch.
  Tensor known(Value value);
  std::vector<int64_t> known_integers(Value value);
  std::vector<double> known_numbers(Value value);
  Dims known_dims(Value value) { return Dims(known_integers(value)); }
  // These two require one element.
  int64_t known_integer(Value value);
  double known_number(Value value);

  // The constants whose content known() has given. They are all that a lowering reads of a graph besides its types.
  const Values& consulted() const { return consulted_; }

  // One graph, function or loop of the model that is being lowered. It can list the values that it will still read.
  class Frame {
   public:
    Frame(Lowering& lowering, std::function<void(Values&)> list_live);
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame();

   private:
    Lowering& root_;
    std::string_view outer_origin_;
  };

  // Counts work towards limits::kNodes.
  void count_node();
  // Numbers the operators that draw random numbers, alike for every batch size.
  int64_t count_draw() { return root().draws_++; }

 private:
  struct Watcher final : GraphObserver {
    Watcher(Graph& graph, Lowering& lowering) : GraphObserver(graph), lowering(lowering) {}
    void on_added(Node& node) override;
    Lowering& lowering;
  };

  Lowering& root() { return parent_ != nullptr ? parent_->root() : *this; }

  Graph& graph_;
  Lowering* parent_ = nullptr;
  std::unordered_map<Value, Value, ValueHash> imported_;
  Values captures_;
  Values consulted_;
  // The rest is used in the root alone.
  std::span<const Tensor> answers_;
  TrainingMode* training_ = nullptr;
  std::unordered_map<Value, Tensor, ValueHash> answered_;
  std::vector<std::function<void(Values&)>> frames_;
  std::string_view origin_;
  int64_t nodes_ = 0;
  int64_t draws_ = 0;
  Watcher watcher_;
};

// start, start + step, ... up to but not including `limit`, in the type of `start`. The number of floats is worked
// out in `counting`.
Value arange(Lowering& lowering, Value start, Value limit, Value step, DType counting = DType::f64);
// The positions of the true entries of a boolean vector.
Value true_positions(Lowering& lowering, Value mask);
// The index of each element of x that is not zero, as int64[count, rank].
Value nonzero_indices(Lowering& lowering, Value x);

}  // namespace dunnock
