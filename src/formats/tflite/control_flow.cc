// Branches, loops and resource variables.
#include "formats/control_flow.h"

#include "formats/tflite/operator.h"
#include "formats/tflite/translator.h"
#include "ops/constants.h"

namespace dunnock::tflite {
namespace {

Values branch(const Call& n) {
  const auto& options = n.options<schema::IfOptions>();
  const Value condition = n.input(0);
  const Values arguments(n.inputs().begin() + 1, n.inputs().end());
  return lower_if(
      n.lowering(), condition,
      [&](Lowering& inner) { return n.translator().call(inner, options.then_subgraph_index(), arguments); },
      [&](Lowering& inner) { return n.translator().call(inner, options.else_subgraph_index(), arguments); });
}

// TFLite passes weights through a loop as if they changed. Those that the body hands on untouched are not carried, so
// that they stay constants.
Values loop(const Call& n) {
  const auto& options = n.options<schema::WhileOptions>();
  const FileGraph& body = n.translator().file().graph(options.body_subgraph_index());
  require(body.inputs.size() == n.inputs().size() && body.outputs.size() == n.inputs().size(),
          "its body does not fit its inputs");
  const auto changing = [&](const Values& all) {
    Values values;
    for (size_t i = 0; i < all.size(); ++i) {
      if (body.inputs[i] != body.outputs[i]) values.push_back(all[i]);
    }
    return values;
  };
  const auto with_invariants = [&](const Values& carried) {
    Values all = n.inputs();
    for (size_t i = 0, next = 0; i < all.size(); ++i)
      all[i] = body.inputs[i] != body.outputs[i] ? carried[next++] : all[i];
    return all;
  };
  const auto holds = [&](Lowering& lowering, const Values& all) {
    const Values results = n.translator().call(lowering, options.cond_subgraph_index(), all);
    require(!results.empty(), "its condition has no output");
    return results[0];
  };
  const auto round = [&](Lowering& inner, Value /*index*/, const Values& before) {
    const Values after = changing(n.translator().call(inner, options.body_subgraph_index(), with_invariants(before)));
    return Round{after, {}, holds(inner, with_invariants(after))};
  };
  return with_invariants(
      lower_loop(n.lowering(), std::nullopt, holds(n.lowering(), n.inputs()), changing(n.inputs()), round));
}

// A handle is the number of its variable.
Value handle(const Call& n) {
  return full(n.graph(), DType::i32, {}, n.translator().table().resources.at(resource_name(n.stored())));
}

Value read_variable(const Call& n) {
  const Value value = n.translator().variable(n.lowering(), n.integer(0));
  require(value.shape() != Shape{0} || n.declared().stored_shape == Shape{0},
          "the variable is read before it is assigned");
  return value;
}

Values assign_variable(const Call& n) {
  n.translator().variable(n.lowering(), n.integer(0)) = n.input(1);
  return {};
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"ASSIGN_VARIABLE", assign_variable},
      {"CALL_ONCE", [](const Call&) { return Values(); }},  // Its graph gives the session's initial state.
      {"IF", branch},
      {"READ_VARIABLE", read_variable},
      {"VAR_HANDLE", handle},
      {"WHILE", loop},
  };
}

}  // namespace dunnock::tflite
