// The layers of a built model that keep their identity on the way to ONNX, since training treats them as a whole.
#pragma once

#include "graph/graph.h"

namespace dunnock {

enum class StandardKind : uint8_t { batch_norm, dropout, gru, lstm };

struct StandardAttributes {
  StandardKind kind;
  float rate = 0;  // Of dropout, or the share of each batch in the running statistics.
  float epsilon = 0;
  bool backwards = false;

  void fields(auto field) const {
    field("kind", kind);
    field("rate", rate);
    field("epsilon", epsilon);
    field("backwards", backwards);
  }
};

// Takes the inputs of the ONNX operator of its kind, and gives its first output, as in inference.
struct StandardLayer final : OpWith<StandardAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "standard_layer"; }
  Types infer(Inputs inputs) const override;
  // Two dropouts of one tensor differ.
  bool is_pure() const override { return kind != StandardKind::dropout; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

}  // namespace dunnock
