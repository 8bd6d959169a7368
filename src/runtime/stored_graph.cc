#include "runtime/stored_graph.h"

#include <cstring>
#include <ranges>
#include <unordered_map>

#include "eval/known.h"
#include "ops/control_flow.h"
#include "ops/integer_layers.h"
#include "ops/resize.h"
#include "runtime/stored_ops.h"

namespace dunnock {
namespace {

// Of the elements of constants, in all.
constexpr int64_t kMaxCopiedBytes = 4 << 20;

enum class OpForm : uint8_t { plain, input, output, constant, integer_layer, lookup, resize, branch, loop };
enum class ConstantForm : uint8_t { in_file, named, recipe, copied };

struct CannotStore {};

class GraphWriter {
 public:
  explicit GraphWriter(const ModelFiles& model) : file_(model.file.view()) {
    for (const auto& [position, named] : model.stored_tensors() | std::views::enumerate)
      named_[named.second->identity()] = static_cast<int32_t>(position);
  }

  // No elements are computed until it is clear that the graph can be stored.
  std::string write(const Graph& graph, const StageNotes& notes) {
    put_graph(graph);
    const std::string rest = std::exchange(out_, {});
    put(notes.is_last);
    put_list(notes.kept);
    put_bytes(origins_);
    put_count(copied_bytes_);
    for (const Constant* constant : copied_) constant->stream([&](std::string_view part) { out_ += part; });
    return out_ + rest;
  }

 private:
  template <class T>
  void put(T value) {
    out_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void put_count(size_t count) { put(static_cast<int32_t>(count)); }
  void put_bytes(std::string_view bytes) {
    put_count(bytes.size());
    out_ += bytes;
  }
  void put_list(const auto& list) {
    put_bytes({reinterpret_cast<const char*>(std::to_address(list.begin())), list.size() * sizeof(*list.begin())});
  }
  void put_type(const TensorType& type) {
    put(type.dtype);
    put_list(type.shape);
  }
  void put_grid(const Grid& grid) { put_bytes(as_plain(Quantize(grid))->attributes); }

  // What is shared is a number, followed by its definition the first time. True if that has to follow.
  bool put_shared(Digest object) {
    const auto [entry, is_new] = numbers_.emplace(object, numbers_.size());
    put_count(entry->second);
    return is_new;
  }

  void put_graph(const Graph& graph) {
    const Nodes order = graph.topological_order();
    std::vector<size_t> positions(graph.id_limit());
    put_count(order.size());
    for (const auto [position, node] : order | std::views::enumerate) {
      positions[node->id()] = position;
      put_op(node->op());
      put_count(node->inputs().size());
      for (const Value input : node->inputs()) {
        put_count(positions[input.producer().id()]);
        put_count(input.index());
      }
      put_count(node->origins.size());
      for (const std::string_view origin : node->origins) {
        put_count(origins_.size());
        put_count(origin.size());
        origins_ += origin;
      }
    }
  }

  void put_op(const Op& op) {
    if (!put_shared({reinterpret_cast<uintptr_t>(&op)})) return;
    if (const auto* constant = op.as<ConstantOp>()) {
      put(OpForm::constant);
      put_constant(*constant->constant);
    } else if (const std::optional<PlainOp> plain = as_plain(op)) {
      put(OpForm::plain);
      put(plain->kind);
      put_bytes(plain->attributes);
    } else if (const auto* input = op.as<InputOp>()) {
      put(OpForm::input);
      put_bytes(input->label);
      put_type(input->type);
    } else if (const auto* output = op.as<OutputOp>()) {
      put(OpForm::output);
      put_bytes(output->label);
    } else if (const auto* integer = op.as<IntegerLayer>()) {
      put(OpForm::integer_layer);
      put_op(*integer->layer);
      put_grid(integer->output);
    } else if (const auto* lookup = op.as<Lookup>()) {
      put(OpForm::lookup);
      put_constant(*lookup->table);
    } else if (const auto* resize = op.as<Resize>()) {
      put(OpForm::resize);
      put_taps(resize->taps);
    } else if (const auto* branch = op.as<If>()) {
      put(OpForm::branch);
      for (const Body& body : branch->branches) put_graph(*body);
    } else if (const auto* loop = op.as<Loop>()) {
      put(OpForm::loop);
      put_graph(*loop->body);
      put(loop->carried);
      put(loop->limit);
    } else {
      throw CannotStore();
    }
  }

  void put_taps(const Resize::AxisTaps& axes) {
    put_count(axes.size());
    for (const std::shared_ptr<const Taps>& taps : axes) {
      put(taps != nullptr);
      if (!taps) continue;
      put(taps->per_output);
      put_list(taps->indices);
      put_list(taps->weights);
    }
  }

  bool lies_in_file(const Constant& constant) const {
    return constant.is_in_file() && constant.source()->file.view().data() == file_.data();
  }

  void put_constant(const Constant& constant) {
    if (!put_shared(constant.identity())) return;
    const Constant::Source* source = constant.source();
    const auto named = named_.find(constant.identity());
    const ConstantForm form = lies_in_file(constant)            ? ConstantForm::in_file
                              : named != named_.end()           ? ConstantForm::named
                              : source != nullptr && source->op ? ConstantForm::recipe
                                                                : ConstantForm::copied;
    put(form);
    if (form == ConstantForm::named) return put(named->second);
    put_type(constant.type());
    if (form == ConstantForm::in_file) return put<int64_t>(source->bytes.data() - file_.data());
    put(constant.identity());
    if (form == ConstantForm::recipe) {
      put_op(*source->op);
      put_count(source->inputs.size());
      for (const ConstantPtr& input : source->inputs) put_constant(*input);
      return;
    }
    copied_bytes_ += constant.type().bytes();
    if (copied_bytes_ > kMaxCopiedBytes) throw CannotStore();
    copied_.push_back(&constant);
  }

  std::string_view file_;
  std::unordered_map<Digest, int32_t, Digest::Hash> named_;
  std::unordered_map<Digest, size_t, Digest::Hash> numbers_;
  std::vector<const Constant*> copied_;
  int64_t copied_bytes_ = 0;
  std::string origins_;
  std::string out_;
};

// It checks nothing, since the cache has compared the bytes with their hash.
class GraphReader {
 public:
  GraphReader(std::string_view stored, const ModelFiles& model) : model_(model), rest_(stored) {}

  StageNotes read(Graph& graph) {
    StageNotes notes = {take<bool>(), take_list<StageNotes::Place>()};
    notes.origins = origins_ = std::make_shared<std::string>(take_bytes());
    copied_ = std::as_bytes(std::span(take_bytes()));
    take_graph(graph);
    return notes;
  }

 private:
  template <class T>
  T take() {
    T value;
    std::memcpy(&value, rest_.data(), sizeof(value));
    rest_.remove_prefix(sizeof(value));
    return value;
  }
  size_t take_count() { return take<int32_t>(); }
  std::string_view take_bytes() {
    const size_t size = take_count();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }
  template <class T>
  std::vector<T> take_list() {
    const std::string_view bytes = take_bytes();
    std::vector<T> list(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(list.data()), bytes.size());
    return list;
  }
  TensorType take_type() {
    TensorType type = {take<DType>()};
    for (size_t axes = take_count() / sizeof(int64_t); axes > 0; --axes) type.shape.push_back(take<int64_t>());
    return type;
  }

  template <class T>
  std::shared_ptr<const T> take_shared(std::shared_ptr<const T> (GraphReader::*define)()) {
    const size_t number = take_count();
    if (number < shared_.size()) return std::static_pointer_cast<const T>(shared_[number]);
    shared_.emplace_back();
    std::shared_ptr<const T> object = (this->*define)();
    shared_[number] = object;
    return object;
  }
  OpPtr take_op() { return take_shared(&GraphReader::define_op); }
  ConstantPtr take_constant() { return take_shared(&GraphReader::define_constant); }

  void take_graph(Graph& graph) {
    Nodes nodes(take_count());
    for (Node*& node : nodes) {
      OpPtr op = take_op();
      Values inputs(take_count());
      for (Value& input : inputs) {
        const Node* producer = nodes[take_count()];
        input = producer->output(static_cast<int>(take_count()));
      }
      if (const auto* input = op->as<InputOp>()) {
        node = &graph.add_input(input->label, input->type).producer();
      } else if (const auto* output = op->as<OutputOp>()) {
        graph.add_output(output->label, inputs[0]);
        node = graph.outputs().back();
      } else {
        node = &graph.add(std::move(op), std::move(inputs));
      }
      node->origins.resize(take_count());
      for (std::string_view& origin : node->origins) origin = {origins_->data() + take_count(), take_count()};
    }
  }

  Body take_body() {
    const auto body = std::make_shared<Graph>();
    take_graph(*body);
    return body;
  }

  // Braces take their operands in order, which the arguments of a call do not.
  OpPtr define_op() {
    switch (take<OpForm>()) {
      case OpForm::plain: {
        const auto kind = take<uint8_t>();
        return from_plain(kind, take_bytes());
      }
      case OpForm::input: return std::make_shared<InputOp>(InputOp{std::string(take_bytes()), take_type(), false});
      case OpForm::output: return std::make_shared<OutputOp>(std::string(take_bytes()));
      case OpForm::constant: return std::make_shared<ConstantOp>(take_constant());
      case OpForm::integer_layer: return std::make_shared<IntegerLayer>(IntegerLayer{take_op(), take_list<Grid>()[0]});
      case OpForm::lookup: return std::make_shared<Lookup>(take_constant());
      case OpForm::resize: return std::make_shared<Resize>(take_taps());
      case OpForm::branch: return std::make_shared<If>(If{take_body(), take_body()});
      case OpForm::loop: return std::make_shared<Loop>(Loop{take_body(), take<int>(), take<int64_t>()});
    }
    std::unreachable();
  }

  Resize::AxisTaps take_taps() {
    Resize::AxisTaps axes(take_count());
    for (std::shared_ptr<const Taps>& taps : axes) {
      if (take<bool>()) taps = std::make_shared<Taps>(Taps{take<int64_t>(), take_list<int32_t>(), take_list<float>()});
    }
    return axes;
  }

  ConstantPtr define_constant() {
    const auto form = take<ConstantForm>();
    if (form == ConstantForm::named) {
      if (named_.empty()) named_.append_range(model_.stored_tensors() | std::views::values);
      return named_[take_count()];
    }
    const TensorType type = take_type();
    if (form == ConstantForm::in_file)
      return Constant::in_file(type, model_.file, model_.file.view().substr(take<int64_t>(), type.bytes()));
    const auto identity = take<Digest>();
    if (form == ConstantForm::copied) {
      const auto bytes = std::exchange(copied_, copied_.subspan(type.bytes())).first(type.bytes());
      return std::make_shared<Constant>(Tensor::copy_of(type, bytes), identity);
    }
    Constant::Source recipe = {.op = take_op()};
    recipe.inputs.resize(take_count());
    for (ConstantPtr& input : recipe.inputs) input = take_constant();
    return deferred(type, identity, std::move(recipe));
  }

  const ModelFiles& model_;
  std::string_view rest_;
  std::span<const std::byte> copied_;
  std::shared_ptr<const std::string> origins_;
  std::vector<ConstantPtr> named_;
  std::vector<std::shared_ptr<const void>> shared_;
};

}  // namespace

std::optional<std::string> store_graph(const Graph& graph, const StageNotes& notes, const ModelFiles& model) try {
  return GraphWriter(model).write(graph, notes);
} catch (const CannotStore&) {
  return std::nullopt;
}

StageNotes restore_graph(std::string_view stored, const ModelFiles& model, Graph& graph) {
  return GraphReader(stored, model).read(graph);
}

}  // namespace dunnock
