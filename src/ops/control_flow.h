// Primitives that own graphs. Their bodies have fixed types, so each is planned once.
#pragma once

#include "graph/graph.h"

namespace dunnock {

using Body = std::shared_ptr<const Graph>;

// Inputs: a boolean, the inputs of the first branch, and those of the second.
struct If final : Op {
  If(Body if_true, Body if_false) : branches{std::move(if_true), std::move(if_false)} {}
  std::string_view name() const override { return "if"; }
  Types infer(Inputs inputs) const override;
  bool is_pure() const override { return false; }

  std::array<Body, 2> branches;
};

// Runs its body up to `limit` times, for as long as the condition holds.
//   inputs:        condition, carried..., invariants...
//   body's inputs: index, carried..., invariants...
//   body's outputs: condition, carried..., collected...
//   outputs:       carried..., collected... with a first axis of size `limit`, the number of rounds
struct Loop final : Op {
  Loop(Body body, int carried, int64_t limit) : body(std::move(body)), carried(carried), limit(limit) {}
  std::string_view name() const override { return "loop"; }
  std::string attributes() const override { return text("limit={}", limit); }
  Types infer(Inputs inputs) const override;
  bool is_pure() const override { return false; }

  Body body;
  int carried;
  int64_t limit;
};

}  // namespace dunnock
