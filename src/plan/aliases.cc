#include "plan/aliases.h"

#include <ranges>

#include "core/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/strided_view.h"

namespace dunnock {
namespace {

// Bounds the walk from a value to its owner.
constexpr int kMaxReshapes = 8;

int64_t row_length(Value value) {
  return value.rank() > 0 ? value.dim(-1) : 1;
}

// True for a reshape, or a slice of the last axis, whose rows are rows of its input.
bool keeps_rows(const Node& node) {
  const Value x = node.input(0);
  if (node.as<Reshape>()) return row_length(x) == row_length(node.output());
  const auto* part = node.as<Slice>();
  return part != nullptr && part->step == Dims::filled(x.rank(), 1) &&
         part->shape == x.shape().with(x.rank() - 1, part->shape.back());
}

}  // namespace

Aliases::Aliases(const Nodes& order, const std::vector<Placement>& placements, bool enabled)
    : placements_(placements), nodes_(placements.size()) {
  for (const Node* node : order) nodes_[node->id()].results.resize(node->output_count());
  if (!enabled) return;
  for (const auto& node : order | std::views::reverse) {
    for (const Value value : node->outputs()) {
      info(value).readers_accept_pitch =
          std::ranges::all_of(uses_of(value), [&](Use use) { return accepts_pitch(use); });
    }
  }
  for (const Node* node : order) alias_view(*node);
  // Outputs come first, because a value that is not computed into its output costs a copy for certain.
  for (const Node* node : order) {
    const Value source = node->as<OutputOp>() ? movable_source(node->input(0), false) : Value();
    if (!source) continue;
    info(source).output = node;
    nodes_[node->id()].is_free = true;
  }
  for (const auto& node : order | std::views::reverse) {
    if (node->as<Concat>()) place_parts(*node);
    if (node->as<Scatter>() && info(node->output()).output != nullptr) place_original(*node);
  }
}

bool Aliases::accepts_pitch(Use use) const {
  const Node& reader = *use.node;
  if (reader.as<Reshape>() || reader.as<Slice>())
    return keeps_rows(reader) && info(reader.output()).readers_accept_pitch;
  const KernelPtr& kernel = placements_[reader.id()].kernel;
  return kernel && kernel->access(use.index).any_pitch;
}

void Aliases::alias_view(const Node& node) {
  if (!node.as<Reshape>() && !node.as<Slice>()) return;
  ValueInfo& result = info(node.output());
  const std::optional<StridedView> view = StridedView::whole(node.input(0).elements()).then(node);
  const bool by_rows = keeps_rows(node) && result.readers_accept_pitch;
  if (!view || !(by_rows || view->is_contiguous())) return;
  result.parent = node.input(0);
  result.offset = view->offset * static_cast<int64_t>(size_of(node.output().dtype()));
  result.takes_parent_pitch = by_rows;
  nodes_[node.id()].is_free = true;
}

// The computed value behind `value` and its reshapes, if it can still be moved into other memory.
Value Aliases::movable_source(Value value, bool needs_pitch) const {
  for (int i = 0; i < kMaxReshapes && produced_by<Reshape>(value); ++i) {
    if (needs_pitch && !keeps_rows(value.producer())) return {};
    value = value.producer().input(0);
  }
  const KernelPtr& kernel = placements_[value.producer().id()].kernel;
  if (!kernel || info(value).parent || info(value).output != nullptr) return {};
  return !needs_pitch || (kernel->output_any_pitch && info(value).readers_accept_pitch) ? value : Value();
}

// In the arena a scatter overwrites what it changes. For an output, that has to be computed there.
void Aliases::place_original(const Node& scatter) {
  const Value source = movable_source(scatter.input(0), false);
  if (!source || !placements_[scatter.id()].kernel->access(0).may_be_output) return;
  for (Value value = scatter.input(0); uses_of(value).size() == 1; value = value.producer().input(0)) {
    if (value != source) continue;
    info(source).parent = scatter.output();
    return;
  }
}

void Aliases::place_parts(const Node& concat) {
  const Value whole = concat.output();
  const AroundAxis around(whole.shape(), concat.as<Concat>()->axis);
  const bool by_rows = around.outer > 1;
  if (!placements_[concat.id()].kernel->skips_parts_in_place) return;
  if (by_rows && concat.as<Concat>()->axis != whole.rank() - 1) return;
  bool all_placed = true;
  int64_t offset = 0;
  for (const Value part : concat.inputs()) {
    const Value source = movable_source(part, by_rows);
    if (source) {
      info(source).parent = whole;
      info(source).offset = offset;
      info(source).takes_parent_pitch = by_rows;
    }
    all_placed &= static_cast<bool>(source);
    offset += part.type().bytes() / around.outer;
  }
  nodes_[concat.id()].is_free = all_placed;
}

Alias Aliases::locate(Value value) const {
  Alias alias = {value, 0, row_length(value)};
  for (bool inherits = true; info(alias.owner).parent;) {
    const ValueInfo& link = info(alias.owner);
    inherits &= link.takes_parent_pitch;
    alias.offset += link.offset;
    alias.owner = link.parent;
    if (inherits) alias.pitch = row_length(alias.owner);
  }
  return alias;
}

}  // namespace dunnock
