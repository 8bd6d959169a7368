// Lowers nodes to TOSA. Its arithmetic has no unsigned integers, so inside a program a uint8 is held as an int8 that is
// 128 less.
#pragma once

#include <map>
#include <set>

#include "backends/tosa/builder.h"

namespace dunnock::tosa {

using plugin::Node;
using plugin::Value;

Type type_of(dnk_dtype dtype);
// What a value of this type is above the number that holds it.
inline int64_t bias_of(dnk_dtype dtype) {
  return dtype == DNK_UINT8 ? 128 : 0;
}
// The elements of a constant.
std::vector<double> numbers_of(Value constant);

class Lowering : public Builder {
 public:
  // A trial reads no weights. It only shows whether the nodes can be lowered.
  explicit Lowering(const plugin::Nodes& nodes, bool is_trial = false);

  // A value that no node so far has given is a constant, or becomes an input.
  Tensor tensor(Value value);
  Tensor operand(const Node& node, size_t index = 0) { return tensor(node.input(index)); }
  bool has_lowered(const Node& node) const { return lowered_.contains(node); }

  plugin::Claim claim;

 private:
  std::map<Value, Tensor> tensors_;
  std::set<Node> lowered_;
  bool is_trial_;
};

// Each throws if TOSA cannot express the node.
using Rule = std::function<Tensor(Lowering& to, const Node& node)>;
using Rules = std::map<std::string_view, Rule>;

Rules elementwise_rules();
Rules movement_rules();
Rules layer_rules();
Rules integer_rules();

// What a layer takes besides its input. On int8 it gives int32 sums.
struct Weights {
  Tensor filters;
  Tensor bias;
  int64_t input_zero = 0;
  int64_t filter_zero = 0;
};
// For a matmul, a convolution or a transposed one, and for their integer forms.
Tensor apply_layer(Lowering& to, const Node& node, const Weights& weights);
// The average of each window, on the grid of its input.
Tensor average_pool(Lowering& to, const Node& node, const Tensor& x, int64_t zero);

}  // namespace dunnock::tosa
