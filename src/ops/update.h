// The ops that change a graph's inputs in place. Each runs after every other reader of what it changes, and gives a
// token, which the graph has to list as an output.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// Inputs: an input of the graph, and its new value.
struct Assign final : Op {
  std::string_view name() const override { return "assign"; }
  Types infer(Inputs inputs) const override;
  bool is_pure() const override { return false; }
  size_t changed_inputs() const override { return 1; }
};

enum class UpdateKind : uint8_t { sgd, momentum, nesterov, adam, adamw };

struct UpdateAttributes {
  UpdateKind kind;
  double beta1;  // The momentum, for those kinds.
  double beta2;
  double epsilon;
  double decay;

  // How many tensors the optimiser keeps for each weight.
  size_t moments() const { return kind == UpdateKind::sgd ? 0 : kind < UpdateKind::adam ? 1 : 2; }

  void fields(auto field) const {
    field("kind", kind);
    field("beta1", beta1);
    field("beta2", beta2);
    field("epsilon", epsilon);
    field("decay", decay);
  }
};

// One step of an optimiser, with PyTorch's formulas. Inputs: the weights, their moments, their gradient, a factor for
// that gradient, and the Rates. If the factor is not finite, nothing changes.
struct Update final : OpWith<UpdateAttributes> {
  // The entries of a float32 vector.
  enum Rates : uint8_t {
    kRate,
    kCorrectedRate,   // The rate over Adam's first bias correction.
    kRootCorrection,  // The root of its second.
    kRates,
  };

  using OpWith::OpWith;
  std::string_view name() const override { return kind < UpdateKind::adam ? "sgd" : "adam"; }
  Types infer(Inputs inputs) const override;
  bool is_pure() const override { return false; }
  size_t changed_inputs() const override { return 1 + moments(); }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

Value assign(Value target, Value value);
// `value` if `factor` is finite, and `otherwise` if it is not.
Value if_finite(Value factor, Value value, Value otherwise);

}  // namespace dunnock
