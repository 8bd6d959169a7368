#include "passes/run_time_length.h"

#include <cmath>

#include "core/axes.h"
#include "eval/evaluate.h"
#include "eval/known.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// One node or value, in each of the samples.
template <class T>
using Three = std::array<T, 3>;

void expect(bool condition, std::string_view what) {
  if (!condition) unsupported("{} needs a plan for each length", what);
}

class Generalizer {
 public:
  Generalizer(const LengthSamples& samples, Graph& result)
      : samples_(samples), result_(result), mapped_(full_graph().id_limit()) {}

  std::vector<int> run() {
    for (const LengthSample& sample : samples_) {
      expect(sample.graph->id_limit() == full_graph().id_limit() &&
                 sample.consulted.size() == samples_[2].consulted.size(),
             "a graph that changes");
    }
    for (const Node* input : full_graph().inputs()) {
      mapped_[input->id()] = {result_.add_input(input->as<InputOp>()->label, input->output().type())};
      zero_padded_.insert(mapped_[input->id()][0]);
    }
    shortfall_ = result_.add_input("(length)", {DType::i64, {}}) - static_cast<double>(samples_[2].length);
    // Nothing has been erased, so the ids are in topological order.
    for (int id = 0; id < full_graph().id_limit(); ++id) add(full_graph().node(id));
    check_consulted();
    std::vector<int> axes;
    for (const Node* output : full_graph().outputs()) {
      const Dims growing = growing_axes(output->input(0));
      expect(growing.size() <= 1, "an output that grows along several axes");
      axes.push_back(growing.empty() ? -1 : static_cast<int>(growing[0]));
      result_.add_output(output->as<OutputOp>()->label, mapped(output->input(0)));
    }
    return axes;
  }

 private:
  Graph& full_graph() const { return *samples_[2].graph; }
  const Node& twin(const Node& node, int sample) const { return samples_[sample].graph->node(node.id()); }
  Value twin(Value value, int sample) const { return twin(value.producer(), sample).output(value.index()); }
  Value mapped(Value value) const { return mapped_[value.producer().id()][value.index()]; }

  // How much a number rises with each step of the length. A bend between the samples shows as two different slopes.
  template <class Read>
  int64_t slope_of(Read read) const {
    const __int128 slope = __int128{read(1)} - read(0);
    expect(slope * (samples_[2].length - samples_[0].length) == __int128{read(2)} - read(0),
           "a number that is not linear in the length");
    return static_cast<int64_t>(slope);
  }

  Dims growing_axes(Value value) const {
    Dims axes;
    for (int axis = 0; axis < value.rank(); ++axis) {
      const int64_t slope = slope_of([&](int i) { return twin(value, i).dim(axis); });
      // An axis of size 1 would broadcast.
      expect(slope == 0 || (slope == 1 && twin(value, 0).dim(axis) > 1), "an axis that grows in larger steps");
      if (slope != 0) axes.push_back(axis);
    }
    return axes;
  }

  bool grows(Value value, int64_t axis) const {
    return growing_axes(value).contains(normalize_axis(axis, value.rank()));
  }
  // A number that has this value at the capacity, and rises with the length.
  Value rising(int64_t at_capacity, int64_t slope = 1) const {
    return shortfall_ * static_cast<double>(slope) + static_cast<double>(at_capacity);
  }

  // The new form of `value`, with `fill` past the length of `axis`.
  Value masked(Value x, Value value, int64_t axis, double fill) const {
    if (!grows(value, axis) || (fill == 0 && zero_padded_.contains(x))) return x;
    const Value positions = iota(result_, value.dim(axis), normalize_axis(axis, value.rank()), value.rank());
    return select(less(positions, rising(value.dim(axis))), x, scalar_like(x, fill));
  }

  void add(const Node& node) {
    const auto same_place = [](Value a, Value b) {
      return a.producer().id() == b.producer().id() && a.index() == b.index();
    };
    for (const int i : {0, 1}) {
      const Node& other = twin(node, i);
      expect(other.op().name() == node.op().name() && std::ranges::equal(other.inputs(), node.inputs(), same_place),
             "a graph that changes");
      expect(std::ranges::equal(other.outputs(), node.outputs(), {}, &Value::rank, &Value::rank),
             "a rank that changes");
    }
    if (node.as<InputOp>() || node.as<OutputOp>()) return;
    const int first_new = result_.id_limit();
    mapped_[node.id()] = node.as<ConstantOp>() ? Values{constant(node.output())} : operation(node);
    const bool keeps_padding = node.as<Reshape>() || node.as<Transpose>() || node.as<Cast>() ||
                               (node.as<Broadcast>() && growing_axes(node.input(0)) == growing_axes(node.output()));
    if (keeps_padding && zero_padded_.contains(mapped(node.input(0)))) zero_padded_.insert(mapped(node.output()));
    for (int id = first_new; id < result_.id_limit(); ++id) result_.node(id).origins = node.origins;
  }

  // A few integers may be linear in the length, and a list such as 0, 1, 2, ... may grow.
  Value constant(Value value) const {
    const ConstantPtr whole = constant_of(value);
    const Value stored = result_.add_constant(whole);
    if (constant_of(twin(value, 0))->identity() == whole->identity() &&
        constant_of(twin(value, 1))->identity() == whole->identity())
      return stored;
    expect(is_integer(value.dtype()), "a constant that changes");
    Three<std::vector<int64_t>> numbers;
    for (const int i : {0, 1, 2}) numbers[i] = numbers_of<int64_t>(twin(value, i));
    if (const Dims growing = growing_axes(value); !growing.empty()) {
      const auto is_prefix = [&](int i) {
        return std::equal(numbers[i].begin(), numbers[i].end(), numbers[2].begin());
      };
      expect(value.dim(growing[0]) == value.elements() && is_prefix(0) && is_prefix(1), "a constant that changes");
      return stored;
    }
    std::vector<int64_t> slopes;
    for (int64_t j = 0; j < value.elements(); ++j) slopes.push_back(slope_of([&](int i) { return numbers[i][j]; }));
    if (std::ranges::count(slopes, 0) == value.elements()) return stored;
    return stored + cast(reshape(index_vector(result_, slopes), value.shape()) * shortfall_, value.dtype());
  }

  Values operation(const Node& node) {
    expect(node.op().is_pure(), node.op().name());
    Values in;
    for (const Value input : node.inputs()) in.push_back(mapped(input));
    const auto is_fixed = [&](Value value) { return growing_axes(value).empty(); };
    const bool all_fixed =
        std::ranges::all_of(node.inputs(), is_fixed) && std::ranges::all_of(node.outputs(), is_fixed);
    const Value x = node.input(0);
    if (const auto* op = node.as<Slice>()) return {slice_of(node, *op, in[0])};
    if (node.as<Reshape>()) expect(segments(x) == segments(node.output()), "a reshape across a growing axis");
    if (!node.as<Reshape>() && !node.as<Broadcast>()) {
      expect(twin(node, 0).op().identity() == node.op().identity() &&
                 twin(node, 1).op().identity() == node.op().identity(),
             node.op().name());
    }
    if (all_fixed || is_elementwise(node) || node.as<Reshape>() || node.as<Broadcast>() || node.as<Transpose>()) {
      // These read only within their own position.
    } else if (const auto* op = node.as<Concat>()) {
      return {concat_of(node, op->axis, in)};
    } else if (const auto* op = node.as<Gather>()) {
      in[1] = masked(cast(in[1], DType::i64), node.input(1), 0, 0);
      if (grows(x, op->axis)) in[1] = wrapped(in[1], x.dim(op->axis));
    } else if (const auto* op = node.as<MatMul>()) {
      expect(!is_constant(in[1]), "a product of weights and a growing tensor");
      in[0] = masked(in[0], x, -1, 0);
      in[1] = masked(in[1], node.input(1), op->transpose_b ? -1 : -2, 0);
    } else if (const auto* op = node.as<Softmax>()) {
      in[0] = masked(in[0], x, op->axis, -INFINITY);
    } else if (const auto* op = node.as<Reduce>(); op != nullptr && op->kind == ReduceKind::sum) {
      for (const int64_t axis : op->axes) in[0] = masked(in[0], x, axis, 0);
    } else if (!node.as<Cumulative>()) {
      expect(node.as<Normalize>() && !grows(x, node.as<Normalize>()->axis), node.op().name());
    }
    return result_.add(node.shared_op(), in).outputs();
  }

  // The sizes of the growing axes, and the products of the axes around them. A reshape that keeps these moves no
  // padding.
  std::vector<int64_t> segments(Value value) const {
    const Dims growing = growing_axes(value);
    std::vector<int64_t> sizes = {1};
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (growing.contains(axis)) {
        sizes.insert(sizes.end(), {value.dim(axis), 1});
      } else {
        sizes.back() *= value.dim(axis);
      }
    }
    return sizes;
  }

  // Negative indices count from the true end, and those out of the true range stay out of range.
  Value wrapped(Value indices, int64_t capacity) const {
    const Value at = select(less(indices, scalar_like(indices, 0)), indices + rising(capacity), indices);
    const Value is_inside = binary(BinaryKind::bit_and, less_equal(scalar_like(at, 0), at), less(at, rising(capacity)));
    return select(is_inside, at, scalar_like(at, static_cast<double>(capacity)));
  }

  // A slice whose start moves is a gather.
  Value slice_of(const Node& node, const Slice& op, Value x) const {
    for (int axis = 0; axis < x.rank(); ++axis) {
      expect(slope_of([&](int i) { return twin(node, i).as<Slice>()->step[axis]; }) == 0, "a step that changes");
      const int64_t slope = slope_of([&](int i) { return twin(node, i).as<Slice>()->start[axis]; });
      if (slope == 0) {
        x = slice(x, axis, op.start[axis], op.shape[axis], op.step[axis]);
      } else {
        const Value indices =
            iota(result_, op.shape[axis]) * static_cast<double>(op.step[axis]) + rising(op.start[axis], slope);
        x = gather(x, clamp(indices, 0, static_cast<double>(x.dim(axis) - 1)), axis);
      }
    }
    return x;
  }

  // It moves only the new entries, and leaves zeros after them.
  Value appended(Value past, Value more, int axis) const {
    const Value whole = concat({past, full(result_, more.dtype(), more.shape(), 0)}, axis);
    const auto [outer, length, inner] = AroundAxis(whole.shape(), axis);
    const Value rows = iota(result_, outer, 0, 2) * static_cast<double>(length) + iota(result_, more.dim(axis), 1, 2);
    const Values operands = {reshape(whole, {-1, inner}), reshape(rows, {-1}) + rising(past.dim(axis)),
                             reshape(more, {-1, inner})};
    return reshape(apply<Scatter>({true, BinaryKind::add}, operands), whole.shape());
  }

  // What follows the growing part moves up to its true end.
  Value concat_of(const Node& node, int axis, const Values& parts) {
    if (parts.size() == 2 && parts[0].dim(axis) == 0) return parts[1];
    if (parts.size() == 2 && zero_padded_.contains(parts[0]) && growing_axes(node.input(0)) == Dims{axis} &&
        growing_axes(node.input(1)).empty() && parts[1].elements() > 0)
      return *zero_padded_.insert(appended(parts[0], parts[1], axis)).first;
    const Value whole = concat(parts, axis);
    int64_t end = 0;
    for (const Value part : node.inputs()) {
      end += part.dim(axis);
      if (!grows(part, axis) || end == whole.dim(axis)) continue;
      const Value positions = iota(result_, whole.dim(axis));
      const Value moved = clamp(positions - shortfall_, 0, static_cast<double>(whole.dim(axis) - 1));
      return gather(whole, select(less(positions, rising(end)), positions, moved), axis);
    }
    return whole;
  }

  // Three samples cannot show that the numbers which steered the lowering are linear, so each length is tried.
  void check_consulted() const {
    Value agrees = full(result_, DType::boolean, {1}, 1);
    for (const Value value : samples_[2].consulted) {
      if (is_constant(mapped(value))) continue;
      expect(growing_axes(value).empty(), "a shape with a growing rank");
      const Value same = equal(mapped(value), constant(value));
      agrees = binary(BinaryKind::bit_and, agrees, reduce_min(reshape(same, {-1}), {0}));
    }
    result_.add_output("(agrees)", agrees);
    const std::unique_ptr<Graph> check = result_.clone();
    result_.erase(*result_.outputs().back());
    optimize(*check);
    std::vector<Tensor> arguments(check->inputs().size());
    for (int64_t length = samples_[0].length; length <= samples_[2].length; ++length) {
      arguments.back() = Tensor::from<int64_t>({}, {length});
      expect(evaluate(*check, arguments)[0].data()[0] != std::byte{0}, "a shape that is not linear in the length");
    }
  }

  const LengthSamples& samples_;
  Graph& result_;
  std::vector<Values> mapped_;                        // The new results of each node of the last sample.
  std::unordered_set<Value, ValueHash> zero_padded_;  // New values that are 0 past the length.
  Value shortfall_;                                   // The length less the capacity.
};

}  // namespace

std::vector<int> with_run_time_length(const LengthSamples& samples, Graph& result) {
  return Generalizer(samples, result).run();
}

}  // namespace dunnock
