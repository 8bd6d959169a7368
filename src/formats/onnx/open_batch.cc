// The model is lowered twice, side by side: at its own batch size and at a larger one. The shapes that differ show
// where each tensor has its batch, and a node that would fix the old size is mended before it is lowered at the new
// one.
#include "core/check.h"
#include "core/element.h"
#include "eval/known.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/tuning.h"
#include "ops/constants.h"

namespace dunnock::onnx {
namespace {

constexpr int64_t kGrowth = 7;
// For the other open dimensions.
constexpr int64_t kOpenLength = 64;

class Opener {
 public:
  Opener(Editor& editor, int64_t batch)
      : editor_(editor), model_(editor.model), whole_(model_, false), index_(whole_.of(model_.graph)), batch_(batch) {}

  void open() {
    for (size_t i = 0; i < model_.graph.inputs.size(); ++i) {
      const TensorInfo& info = model_.graph.inputs[i].info;
      Shape shape = info.shape;
      has_open_lengths_ |= shape.contains(-1);
      std::ranges::replace(shape, -1, kOpenLength);
      const bool has_batch = !shape.empty() && info.shape[0] == batch_;
      small_.bind(index_.inputs[i], placeholder({info.dtype, shape}));
      large_.bind(index_.inputs[i], placeholder({info.dtype, has_batch ? shape.with(0, batch_ * kGrowth) : shape}));
    }
    small_.lower(index_.outputs);
    for (const GraphIndex::NodeEntry* entry : index_.needed_nodes(index_.outputs))
      with_context([&] { return text("node '{}' ({})", entry->proto->name, entry->proto->op_type); },
                   [&] { mend(*entry); });
    GraphProto& graph = editor_.model.graph;
    graph.nodes = std::move(nodes_);
    for (auto* ends : {&graph.inputs, &graph.outputs}) {
      for (ValueInfoProto& value : *ends) {
        const int axis = batch_axis(index_.find(value.info.name));
        if (axis < 0 || axis >= value.info.shape.size()) continue;
        value.info.shape[axis] = -1;
        value.encoded = {};
      }
    }
    graph.value_infos.clear();
    editor_.tidy();
  }

 private:
  Value placeholder(const TensorType& type) { return graph_.add_input(std::to_string(graph_.inputs().size()), type); }

  // -1 if the tensor has none.
  int batch_axis(int tensor) {
    if (tensor < 0) return -1;
    const Shape& small = small_.value_of(tensor).shape();
    const Shape& large = large_.value_of(tensor).shape();
    const auto differs = std::ranges::mismatch(small, large).in1;
    return differs != small.end() ? static_cast<int>(differs - small.begin()) : -1;
  }

  // The list, if it is the same at both sizes.
  std::optional<Dims> fixed_list(const GraphIndex::NodeEntry& entry, size_t input) {
    const int tensor = input < entry.proto->inputs.size() ? entry.reads[input] : -1;
    if (tensor < 0 || !is_constant(small_.value_of(tensor)) || !is_constant(large_.value_of(tensor)))
      return std::nullopt;
    const Dims list = lowering_.known_dims(small_.value_of(tensor));
    return !list.empty() && list == lowering_.known_dims(large_.value_of(tensor)) ? std::optional(list) : std::nullopt;
  }

  void mend(const GraphIndex::NodeEntry& entry) {
    NodeProto node = *entry.proto;
    const int axis = node.inputs.empty() ? -1 : batch_axis(entry.reads[0]);
    int result_axis = -1;  // Set if the node is not lowered again.
    if (const auto shape = axis >= 0 && node.op_type == "Reshape" ? fixed_list(entry, 1) : std::nullopt) {
      result_axis = mend_reshape(entry, node, axis, *shape);
    } else if (const auto sizes = axis == 0 && node.op_type == "Resize" && !find_attribute(node, "axes")
                                      ? fixed_list(entry, 3)
                                      : std::nullopt) {
      node.inputs[3] = with_entry(entry, 3, *sizes, result_axis = 0, size_of_axis(node.inputs[0], 0));
    } else if (const auto target = axis >= 0 && node.op_type == "Expand" ? fixed_list(entry, 1) : std::nullopt) {
      const Shape& shape = small_.value_of(entry.outputs[0]).shape();
      result_axis = axis + shape.size() - small_.value_of(entry.reads[0]).rank();
      if (const int at = result_axis + target->size() - shape.size(); at >= 0)
        node.inputs[1] = with_number(entry, *target, at, 1);
    } else if (axis == 0 && indexes_one_sample(entry)) {
      mend_gather(entry, node);
      result_axis = 0;
    }
    if (result_axis >= 0) {
      TensorType type = small_.value_of(entry.outputs[0]).type();
      type.shape[result_axis] *= kGrowth;
      large_.bind(entry.outputs[0], placeholder(type));
    } else {
      lower_with_batches(entry, node);
    }
    nodes_.push_back(std::move(node));
  }

  // Returns the axis of the result that has the batch.
  int mend_reshape(const GraphIndex::NodeEntry& entry, NodeProto& node, int axis, const Shape& given) {
    const Shape from = small_.value_of(entry.reads[0]).shape();
    const Shape to = small_.value_of(entry.outputs[0]).shape();
    const int64_t outer = from.product(0, axis) * (ends_in_batch_.contains(from[axis]) ? from[axis] / batch_ : 1);
    int own = -1;     // An axis that starts with the batch. One that is nothing else is best.
    int shared = -1;  // One that ends in it.
    for (int i = to.size() - 1; i >= 0; --i) {
      if (to.product(0, i) == outer && to[i] % batch_ == 0 && (own < 0 || to[own] != batch_ || to[i] == batch_))
        own = i;
      if (to.product(0, i) < outer && to.product(0, i + 1) == outer * batch_) shared = i;
    }
    const bool takes_shared = shared >= 0 && (own < 0 || (own == to.size() - 1 && to[own] != batch_));
    const int result = takes_shared ? shared : own;
    require(result >= 0, "from {} to {}, it mixes the batch with other axes", from, to);
    if (takes_shared) ends_in_batch_.insert(to[shared]);
    const bool is_copied = result == axis && to[result] == from[axis];
    if (is_copied) {
      node.inputs[1] = with_number(entry, given, result, 0);
    } else if (!has_open_lengths_) {
      node.inputs[1] = editor_.integers(to.with(result, -1));
    } else if (given[result] != -1) {
      const std::string_view old = entries_of(node.inputs[1], result, result + 1);
      const std::string_view grown = editor_.add(nodes_, "Mul", {old, size_of_axis(first_input(), 0)}, "grown");
      node.inputs[1] = with_entry(entry, 1, given, result,
                                  editor_.add(nodes_, "Div", {grown, editor_.integers(Dims{batch_})}, "size"));
    }
    node.attributes.clear();
    return result;
  }

  // This is how mask[arange(batch), positions] is exported at a batch of one: as fixed indices into the flat mask.
  bool indexes_one_sample(const GraphIndex::NodeEntry& entry) {
    if (batch_ != 1 || entry.proto->op_type != "Gather" || int_attribute_or(*entry.proto, "axis", 0) != 0) return false;
    const Value indices = small_.value_of(entry.reads.at(1));
    return batch_axis(entry.reads[1]) < 0 && indices.rank() > 1 && indices.dim(0) == 1;
  }

  void mend_gather(const GraphIndex::NodeEntry& entry, NodeProto& node) {
    const Shape by_sample = Dims{1} + small_.value_of(entry.reads[0]).shape().with(0, -1);
    const std::string_view sizes = spliced(by_sample, 0, size_of_axis(first_input(), 0));
    node.inputs = {
        editor_.add(nodes_, "Reshape", {node.inputs[0], sizes}, "by_sample"),
        editor_.add(nodes_, "Gather", {node.inputs[1], editor_.constant("first", Tensor::zeros({DType::i64, {}}))},
                    "indices")};
    node.attributes = {int_attribute("axis", 1)};
  }

  std::string_view first_input() { return editor_.keep(model_.graph.inputs[0].info.name); }

  std::string_view entries_of(std::string_view list, int begin, int end) {
    return editor_.add(nodes_, "Gather", {list, editor_.integers(Dims::iota(end).range(begin, end))}, "entries");
  }

  std::string_view size_of_axis(std::string_view source, int axis) {
    return entries_of(editor_.add(nodes_, "Shape", {source}, "shape"), axis, axis + 1);
  }

  // `list` with another entry. The rest is read from `computed`, if that is given.
  std::string_view spliced(const Dims& list, int at, std::string_view entry, std::string_view computed = {}) {
    const auto part = [&](int begin, int end) {
      return computed.empty() ? editor_.integers(list.range(begin, end)) : entries_of(computed, begin, end);
    };
    Names parts = {entry};
    if (at > 0) parts.insert(parts.begin(), part(0, at));
    if (at + 1 < list.size()) parts.push_back(part(at + 1, list.size()));
    return editor_.add(nodes_, "Concat", parts, "sizes", {int_attribute("axis", 0)});
  }

  // These two change one entry of a list that a node reads. The others may follow from open lengths.
  std::string_view with_entry(const GraphIndex::NodeEntry& reader, size_t input, const Dims& list, int at,
                              std::string_view entry) {
    return spliced(list, at, entry, has_open_lengths_ ? reader.proto->inputs[input] : "");
  }
  std::string_view with_number(const GraphIndex::NodeEntry& reader, const Dims& list, int at, int64_t number) {
    return has_open_lengths_ ? with_entry(reader, 1, list, at, editor_.integers(Dims{number}))
                             : editor_.integers(list.with(at, number));
  }

  // The parts of a concatenation and the first state of a recurrence need the batch that the other inputs have.
  void lower_with_batches(const GraphIndex::NodeEntry& entry, NodeProto& node) {
    const bool is_recurrent = node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN";
    size_t source = 0;
    while (source < node.inputs.size() && batch_axis(entry.reads[source]) < 0) ++source;
    std::vector<std::pair<int, Value>> replaced;
    for (size_t i = 0; source < node.inputs.size() && i < node.inputs.size(); ++i) {
      const int tensor = entry.reads[i];
      const bool needs_batch = is_recurrent ? i >= 4 && i < 7 : node.op_type == "Concat";
      if (!needs_batch || tensor < 0 || batch_axis(tensor) >= 0) continue;
      const int source_axis = batch_axis(entry.reads[source]);
      const int axis = is_recurrent && i == 4 ? 0 : source_axis;
      const Value old = replaced.emplace_back(tensor, large_.value_of(tensor)).second;
      node.inputs[i] = editor_.add(
          nodes_, "Expand",
          {one_sample(node.inputs[i], old, axis),
           spliced(Shape::filled(old.rank(), 1), axis, size_of_axis(entry.proto->inputs[source], source_axis))},
          "batched");
    }
    for (const auto& [tensor, old] : replaced) {
      const int axis = old.rank() == 1 ? 0 : batch_axis(entry.reads[source]);
      large_.bind(tensor, placeholder(old.type().with_shape(old.shape().with(axis, old.dim(axis) * kGrowth))));
    }
    large_.lower_node(entry, *entry.proto);
    for (const auto& [tensor, old] : replaced) large_.bind(tensor, old);
  }

  std::string_view one_sample(std::string_view name, Value value, int axis) {
    return value.dim(axis) == 1 ? name
                                : editor_.add(nodes_, "Gather", {name, editor_.integers(Dims{0})}, "sample",
                                              {int_attribute("axis", axis)});
  }

  Editor& editor_;
  const ModelProto model_;
  const ModelIndex whole_;
  const GraphIndex& index_;
  int64_t batch_;
  bool has_open_lengths_ = false;
  Graph graph_;
  Lowering lowering_{graph_};
  Scope small_{{whole_, model_.opsets, full(graph_, DType::i64, {}, 0)}, model_.graph, lowering_};
  Scope large_ = small_;
  std::vector<NodeProto> nodes_;
  std::set<int64_t> ends_in_batch_;  // The lengths of the axes that were made so.
};

}  // namespace

bool open_batch(Editor& editor) {
  const std::vector<ValueInfoProto>& inputs = editor.model.graph.inputs;
  if (inputs.empty() || inputs[0].info.shape.empty() || inputs[0].info.shape[0] <= 0) return false;
  try {
    Opener(editor, inputs[0].info.shape[0]).open();
  } catch (const NeedsValue&) {
    unsupported("a shape or a branch depends on its data");
  }
  return true;
}

}  // namespace dunnock::onnx
