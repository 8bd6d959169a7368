// RNN, GRU and LSTM.
#include "formats/recurrent.h"

#include "formats/onnx/activations.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

// For all directions, one after the other. Each takes the next alpha and beta if it has them.
std::vector<Recurrence::Function> activations_of(const Call& n, std::vector<std::string_view> names,
                                                 int64_t directions) {
  const size_t each = names.size();
  if (n.has("activations")) names = n.find("activations")->strings;
  require(names.size() == each || names.size() >= each * directions, "{} activations do not fit the layer",
          names.size());
  size_t used[2] = {};
  const auto next = [&](int which, float fallback) {
    const AttributeProto* list = n.find(which == 0 ? "activation_alpha" : "activation_beta");
    return list != nullptr && used[which] < list->floats.size() ? list->floats[used[which]++] : fallback;
  };
  std::vector<Recurrence::Function> functions;
  for (size_t i = 0; i < each * directions; ++i) {
    Recurrence::Function function = named_activation(names[i % names.size()], next);
    // The limit applies to the sums that enter the gates, and not to an LSTM's cell.
    if (n.has("clip") && i % each < 2)
      function = [function, limit = n.real("clip")](Value x) { return function(clamp(x, -limit, limit)); };
    functions.push_back(function);
  }
  return functions;
}

bool has_default_activations(const Call& n, const std::vector<std::string_view>& names) {
  size_t i = 0;
  return !n.has("activations") || std::ranges::all_of(n.find("activations")->strings, [&](std::string_view name) {
    return name == names[i++ % names.size()];
  });
}

template <Cell kCell>
Values recurrent(const Call& n) {
  const bool batch_first = n.flag("layout");
  const auto time_major = [&](Value x) { return batch_first ? transpose(x, {1, 0, 2}) : x; };
  const Value x = time_major(n.input(0));
  const int direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == 2 ? 2 : 1;
  std::vector<std::string_view> names = {"Sigmoid", "Tanh", "Tanh"};
  names = kCell == Cell::plain ? std::vector{names[1]} : kCell == Cell::gru ? std::vector{names[0], names[1]} : names;
  const std::vector<Recurrence::Function> functions = activations_of(n, names, directions);

  const size_t states = kCell == Cell::lstm ? 2 : 1;
  std::vector<Values> outputs(states + 1);
  for (int64_t d = 0; d < directions; ++d) {
    Recurrence layer = {kCell, take(n.input(1), 0, d), take(n.input(2), 0, d)};
    if (n.optional(3)) {
      const Values biases = split_evenly(take(n.input(3), 0, d), 0, 2);
      layer.input_bias = biases[0];
      layer.state_bias = biases[1];
    }
    if (n.optional(7)) layer.peepholes = take(n.input(7), 0, d);
    layer.activations.assign(functions.begin() + d * std::ssize(names),
                             functions.begin() + (d + 1) * std::ssize(names));
    layer.couples_gates = n.flag("input_forget");
    layer.resets_after_product = n.flag("linear_before_reset");
    layer.backwards = direction == 1 || d == 1;
    layer.is_plain = !layer.peepholes && !layer.couples_gates && !n.has("clip") && has_default_activations(n, names);
    Values state;
    for (size_t i = 5; i < 5 + states; ++i) {
      state.push_back(n.optional(i) ? take(time_major(n.input(i)), 0, d)
                                    : full(n.graph(), x.dtype(), {x.dim(1), layer.state_weights.dim(1)}, 0));
    }
    const Values results = run_recurrence(n.lowering(), layer, x, state, n.optional(4));
    for (size_t i = 0; i <= states; ++i) outputs[(i + 1) % (states + 1)].push_back(results[i]);
  }
  Values results = {batch_first ? move_axis(stack(outputs[0], 1), 2, 0) : stack(outputs[0], 1)};
  for (size_t i = 1; i <= states; ++i) results.push_back(time_major(stack(outputs[i], 0)));
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", recurrent<Cell::gru>,
       "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
      {"LSTM", recurrent<Cell::lstm>,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
      {"RNN", recurrent<Cell::plain>, "activation_alpha activation_beta activations clip direction hidden_size layout"},
  };
}

}  // namespace dunnock::onnx
