#include "formats/control_flow.h"

#include "core/check.h"
#include "eval/known.h"
#include "ops/constants.h"
#include "ops/control_flow.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// A loop of a known length is spelled out up to this many nodes. That lets its slices alias, and its constants fold.
constexpr int64_t kMaxUnrolledNodes = 2000;

struct Nested {
  Body graph;
  Values captures;
};

Value truth(Graph& graph, Value condition) {
  return condition ? cast(reshape(condition, {}), DType::boolean) : full(graph, DType::boolean, {}, 1);
}

// Nothing if the body cannot stand alone. An error counts as that too, since the body may never be reached.
std::optional<Nested> try_nested(Lowering& parent, const Branch& build) {
  const auto graph = std::make_shared<Graph>();
  Lowering inner(*graph, parent);
  try {
    for (const Value result : build(inner))
      graph->add_output(std::to_string(graph->outputs().size()), inner.local(result));
    return Nested{graph, inner.captures()};
  } catch (const CannotNest&) {  // NOLINT(bugprone-empty-catch)
  } catch (const Error&) {
    parent.count_node();  // Throws again if the limit was the cause.
  }
  return std::nullopt;
}

std::optional<Nested> try_nested_body(Lowering& parent, const Values& carried, const LoopBody& body, bool collects) {
  return try_nested(parent, [&](Lowering& inner) {
    const Value index = inner.graph().add_input("index", {DType::i64, {}});
    Values before;
    for (const Value value : carried)
      before.push_back(inner.graph().add_input(text("carried {}", before.size()), value.type()));
    const Round round = body(inner, index, before);
    if (!std::ranges::equal(round.carried, before, {}, &Value::type, &Value::type)) throw CannotNest();
    Values results = {truth(inner.graph(), round.condition)};
    results.append_range(round.carried);
    if (collects) results.append_range(round.collected);
    return results;
  });
}

// The last result is the number of rounds.
Values add_loop(const Nested& body, int64_t limit, Value condition, const Values& carried) {
  Values operands = {condition};
  operands.append_range(carried);
  operands.append_range(body.captures);
  return add_node(std::make_shared<Loop>(body.graph, static_cast<int>(carried.size()), limit), operands).outputs();
}

Values unroll(Lowering& lowering, int64_t limit, Value condition, Values carried, const LoopBody& body,
              const std::optional<Nested>& nested) {
  std::vector<Values> collected;
  const Lowering::Frame frame(lowering, [&](Values& live) {
    live.append_range(carried);
    for (const Values& list : collected) live.append_range(list);
  });
  int64_t index = 0;
  for (; index < limit && (!condition || lowering.known_number(condition) != 0); ++index) {
    const Round round = body(lowering, full(lowering.graph(), DType::i64, {}, static_cast<double>(index)), carried);
    require(round.carried.size() == carried.size(), "the body gives {} carried values, not {}", round.carried.size(),
            carried.size());
    carried = round.carried;
    condition = round.condition;
    collected.resize(round.collected.size());
    for (size_t i = 0; i < collected.size(); ++i) collected[i].push_back(round.collected[i]);
  }
  Values results = carried;
  for (const Values& list : collected) results.push_back(stack(list, 0));
  // With no round, only the body tells the types of what it would have collected.
  const Types types = index == 0 && nested ? nested->graph->output_types() : Types();
  for (size_t i = carried.size() + 1; i < types.size(); ++i)
    results.push_back(full(lowering.graph(), types[i].dtype, Dims{0} + types[i].shape, 0));
  return results;
}

}  // namespace

Values lower_if(Lowering& lowering, Value condition, const Branch& if_true, const Branch& if_false) {
  const std::optional<Nested> first = is_constant(condition) ? std::nullopt : try_nested(lowering, if_true);
  const std::optional<Nested> second = first ? try_nested(lowering, if_false) : std::nullopt;
  if (!first || !second || first->graph->output_types() != second->graph->output_types()) {
    return (lowering.known_number(condition) != 0 ? if_true : if_false)(lowering);
  }
  Values operands = {truth(lowering.graph(), condition)};
  operands.append_range(first->captures);
  operands.append_range(second->captures);
  return add_node(std::make_shared<If>(first->graph, second->graph), operands).outputs();
}

Values lower_loop(Lowering& lowering, std::optional<int64_t> limit, Value condition, const Values& carried,
                  const LoopBody& body) {
  int64_t rounds = std::max<int64_t>(limit.value_or(INT64_MAX), 0);
  const Value starts = truth(lowering.graph(), condition);
  if (rounds == 1 && scalar_of(starts) == 1) return unroll(lowering, 1, {}, carried, body, std::nullopt);
  const std::optional<Nested> nested = try_nested_body(lowering, carried, body, true);
  const bool is_counted = nested && is_constant(starts) && scalar_of(nested->graph->outputs()[0]->input(0)) == 1;
  if (!nested || (is_counted && (rounds <= kMaxUnrolledNodes / nested->graph->id_limit() ||
                                 (limit && lowering.training()) || scalar_of(starts) == 0))) {
    return unroll(lowering, rounds, starts, carried, body, nested);
  }
  require(limit || !is_counted, "the loop never ends");
  // What a loop collects needs its length first, which a run that collects nothing finds.
  const bool collects = nested->graph->outputs().size() > carried.size() + 1;
  if (const auto counting = collects && !is_counted ? try_nested_body(lowering, carried, body, false) : std::nullopt) {
    rounds = lowering.known_integer(add_loop(*counting, rounds, starts, carried).back());
  }
  Values results = add_loop(*nested, rounds, starts, carried);
  results.pop_back();
  return results;
}

}  // namespace dunnock
