#include "formats/lowering.h"

#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/indexing.h"

namespace dunnock {
namespace {

Value single(Value value) {
  require(value.elements() == 1, "expected one number, but got {}", value.type());
  return value;
}

}  // namespace

void Lowering::Watcher::on_added(Node& node) {
  const std::string_view origin = lowering.root().origin_;
  if (!origin.empty() && !node.as<ConstantOp>()) node.origins = {origin};
  lowering.count_node();
}

void Lowering::count_node() {
  if (++root().nodes_ > limits::kNodes)
    unsupported("with its loops and functions spelled out, the graph is past the limit of {} nodes", limits::kNodes);
}

Lowering::Frame::Frame(Lowering& lowering, std::function<void(Values&)> list_live)
    : root_(lowering.root()), outer_origin_(root_.origin_) {
  if (std::ssize(root_.frames_) > limits::kNesting)
    unsupported("graphs and functions are nested deeper than the limit of {}", limits::kNesting);
  root_.frames_.push_back(std::move(list_live));
}

Lowering::Frame::~Frame() {
  root_.frames_.pop_back();
  root_.origin_ = outer_origin_;
}

Value Lowering::local(Value value) {
  if (!value || &value.graph() == &graph_) return value;
  Value& mine = imported_[value];
  if (mine) return mine;
  // Quantised weights stay so, since the layers that read them look for their codes.
  if (std::optional<Coded> coded = value.dtype() == DType::f32 && is_constant(value) ? as_coded(value) : std::nullopt) {
    for (Value* part : {&coded->codes, &coded->scales, &coded->zeros}) *part = graph_.add_constant(constant_of(*part));
    return mine = coded->decoded();
  }
  if (is_constant(value)) return mine = graph_.add_constant(constant_of(value));
  captures_.push_back(parent_->local(value));
  return mine = graph_.add_input(text("outer {}", captures_.size()), value.type());
}

Tensor Lowering::known(Value value) {
  if (is_constant(value)) return constant_of(consulted_.emplace_back(value))->get();
  if (is_nested()) throw CannotNest();
  if (const auto found = answered_.find(value); found != answered_.end()) return found->second;
  if (answered_.size() < answers_.size()) return answered_.emplace(value, answers_[answered_.size()]).first->second;
  NeedsValue need = {value, value.producer().outputs()};
  for (const auto& list_live : frames_) list_live(need.live);
  throw need;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

std::vector<int64_t> Lowering::known_integers(Value value) {
  return to_vector<int64_t>(known(value));
}

std::vector<double> Lowering::known_numbers(Value value) {
  return to_vector<double>(known(value));
}

int64_t Lowering::known_integer(Value value) {
  return known_integers(single(value))[0];
}

double Lowering::known_number(Value value) {
  return known_numbers(single(value))[0];
}

Value true_positions(Lowering& lowering, Value mask) {
  Node& node = add_node(std::make_shared<Compact>(), {cast(reshape(mask, {mask.elements()}), DType::boolean)});
  return slice(node.output(0), 0, 0, lowering.known_integer(node.output(1)));
}

Value nonzero_indices(Lowering& lowering, Value x) {
  const Value steps = unsqueeze(true_positions(lowering, x), 1) / index_vector(x.graph(), row_major_strides(x.shape()));
  return binary(BinaryKind::remainder, steps, index_vector(x.graph(), x.shape()));
}

Value arange(Lowering& lowering, Value start, Value limit, Value step, DType counting) {
  const DType wide = is_float(start.dtype()) ? DType::f64 : DType::i64;
  const Value first = cast(reshape(start, {}), wide);
  const Value stride = cast(reshape(step, {}), wide);
  const DType real = is_float(wide) ? counting : DType::f64;
  const double count = std::ceil(lowering.known_number(cast(cast(limit, wide) - first, real) / cast(stride, real)));
  require(std::isfinite(count), "the range has no finite length");
  const Value steps = iota(lowering.graph(), convert<int64_t>(std::max(count, 0.0)));
  return cast(first + cast(steps, wide) * stride, start.dtype());
}

}  // namespace dunnock
