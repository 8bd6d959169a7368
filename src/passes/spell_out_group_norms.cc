// A group norm is a norm over rows of a channels-first image. Between layers that would take two transposes, so there
// it is put together from the moments of each channel, which work in any layout.
#include "graph/rewrite.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// Steps back over an operation with a constant for each group, and returns that constant.
Value take_group_constant(Value& value, BinaryKind kind) {
  const std::optional<WithConstant> with = as_with_constant(value.producer());
  if (!with || with->kind != kind || !varies_only_along(with->constant, 1) || sole_reader(value) == nullptr) return {};
  value = with->value;
  return with->constant;
}

Value spelled_out_group_norm(Node& node) {
  if (!node.as<Reshape>() || node.input(0).rank() != 3 || node.output().rank() < 3) return {};
  Value rows = node.input(0);
  const Value shift = take_group_constant(rows, BinaryKind::add);
  const Value scale = take_group_constant(rows, BinaryKind::mul);
  const auto* norm = produced_by<Normalize>(rows);
  if (norm == nullptr || norm->axis != 2 || !norm->centered || rows.producer().inputs().size() > 1 ||
      sole_reader(rows) == nullptr || !produced_by<Reshape>(operand(rows)) || sole_reader(operand(rows)) == nullptr)
    return {};
  const Value x = operand(operand(rows));
  if (x.shape() != node.output().shape() || x.elements() == 0 || x.dim(0) != rows.dim(0) ||
      x.dim(1) % rows.dim(1) != 0 || !follows_layer(x))
    return {};

  const Dims pixels = Dims::iota(x.rank()).range(2, x.rank());
  const Shape by_group = {x.dim(0), rows.dim(1), x.dim(1) / rows.dim(1)};
  const Value means = reduce_mean(x, pixels);
  const Value variances = reshape(reduce_mean(square(x - means), pixels), by_group);
  const Value mean = reduce_mean(reshape(means, by_group), {2});
  const Value deviation = sqrt(reduce_mean(variances + square(reshape(means, by_group) - mean), {2}) + norm->epsilon);
  const auto by_channel = [&](Value value) { return reshape(broadcast(value, by_group), means.shape()); };
  const Value y = (x - by_channel(mean)) * by_channel(scale ? scale / deviation : 1 / deviation);
  return shift ? y + by_channel(shift) : y;
}

}  // namespace

bool spell_out_group_norms(Graph& graph) {
  return rewrite_nodes(graph, spelled_out_group_norm);
}

}  // namespace dunnock
