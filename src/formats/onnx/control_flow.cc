// If, Loop and Scan.
#include "formats/control_flow.h"

#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

Values part_of(const Values& values, size_t first, size_t last) {
  require(first <= last && last <= values.size(), "the node and its body do not have the same inputs and outputs");
  return {values.begin() + static_cast<int64_t>(first), values.begin() + static_cast<int64_t>(last)};
}

Values branch(const Call& n) {
  return lower_if(
      n.lowering(), n.input(0), [&](Lowering& inner) { return n.lower_graph("then_branch", inner, {}); },
      [&](Lowering& inner) { return n.lower_graph("else_branch", inner, {}); });
}

Values loop(const Call& n) {
  const Values initial = part_of(n.inputs(), std::min<size_t>(n.inputs().size(), 2), n.inputs().size());
  const std::optional<int64_t> limit =
      n.optional(0) ? std::optional(n.lowering().known_integer(n.input(0))) : std::nullopt;
  const auto body = [&](Lowering& inner, Value index, Values arguments) {
    arguments.insert(arguments.begin(), {index, full(inner.graph(), DType::boolean, {}, 1)});
    const Values results = n.lower_graph("body", inner, arguments);
    const size_t end = initial.size() + 1;
    // A loop that is given no condition ignores that of its body.
    return Round{part_of(results, 1, end), part_of(results, end, results.size()), n.optional(1) ? results[0] : Value()};
  };
  Values results = lower_loop(n.lowering(), limit, n.optional(1), initial, body);
  if (results.size() >= n.output_count()) return results;
  // There was no round, so only the body tells what it would have collected.
  for (const Value value : body(n.lowering(), full(n.graph(), DType::i64, {}, 0), initial).collected)
    results.push_back(full(n.graph(), value.dtype(), Dims{0} + value.shape(), 0));
  return results;
}

int64_t entry_or_zero(const Call& n, std::string_view attribute, size_t index) {
  const AttributeProto* list = n.find(attribute);
  return list != nullptr && index < list->ints.size() ? list->ints[index] : 0;
}

Values scan_one(const Call& n, const Values& inputs, std::string_view directions) {
  const int64_t scanned = n.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(inputs), "{} of {} inputs cannot be scanned", scanned, inputs.size());
  const size_t states = inputs.size() - scanned;
  Values sequences = part_of(inputs, states, inputs.size());
  for (size_t i = 0; i < sequences.size(); ++i) {
    sequences[i] = move_axis(sequences[i], entry_or_zero(n, "scan_input_axes", i), 0);
    if (entry_or_zero(n, directions, i) != 0) sequences[i] = reverse(sequences[i], 0);
    require(sequences[i].dim(0) == sequences[0].dim(0), "the scanned inputs differ in length");
  }
  const auto body = [&](Lowering& inner, Value index, Values arguments) {
    for (const Value sequence : sequences) arguments.push_back(gather(inner.local(sequence), index, 0));
    const Values results = n.lower_graph("body", inner, arguments);
    return Round{part_of(results, 0, states), part_of(results, states, results.size())};
  };
  Values results = lower_loop(n.lowering(), sequences[0].dim(0), {}, part_of(inputs, 0, states), body);
  for (size_t i = states; i < results.size(); ++i) {
    if (entry_or_zero(n, "scan_output_directions", i - states) != 0) results[i] = reverse(results[i], 0);
    results[i] = move_axis(results[i], 0, entry_or_zero(n, "scan_output_axes", i - states));
  }
  return results;
}

// In opset 8 every input and output has a batch axis in front.
Values scan(const Call& n) {
  if (n.opset() > 8) return scan_one(n, n.inputs(), "scan_input_directions");
  if (n.optional(0)) unsupported("sequence_lens is not supported");
  std::vector<Values> columns(n.output_count());
  for (int64_t sample = 0; sample < n.input(1).dim(0); ++sample) {
    Values inputs = part_of(n.inputs(), 1, n.inputs().size());
    for (Value& input : inputs) input = take(input, 0, sample);
    const Values results = part_of(scan_one(n, inputs, "directions"), 0, columns.size());
    for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(results[i]);
  }
  Values results;
  for (const Values& column : columns) results.push_back(stack(column, 0));
  return results;
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", branch, "then_branch else_branch"},
      {"Loop", loop, "body"},
      {"Scan", scan,
       "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
  };
}

}  // namespace dunnock::onnx
