// The graph of a language model's loss on one sequence, and of its gradients for the LoRA factors.
#pragma once

#include "generate/decoder_graph.h"

namespace dunnock {

struct LanguageStep {
  // kWanted has the head's row for each next token, and kShares the weight of each position in the loss. The factors
  // follow, A and B by turns, and if it learns, a sum of gradients for each.
  enum Input : uint8_t { kEmbeddings, kTurns, kWanted, kShares, kFirstFactor };

  Types inputs() const;
  // The first output is the weighted sum of the losses.
  void build(Graph& graph) const;

  const LanguageModel& model;
  std::span<const Linear* const> targets;
  int64_t rank;
  double scale;
  int64_t rows;
  bool learns;
};

}  // namespace dunnock
