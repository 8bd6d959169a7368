// The losses, as graphs.
#pragma once

#include "dunnock/train.h"
#include "graph/graph.h"

namespace dunnock {

// Throws at a setting that makes no sense.
void validate(const Loss& loss);
inline bool takes_label(const Loss& loss) {
  return loss.kind != "output";
}

// What the loss reads: the output without its last quantisation, and without the softmax or sigmoid that it has itself.
Value scores_for(const Loss& loss, Value output);

struct LossTerm {
  Value value;         // A float32 scalar.
  Value correct = {};  // For a cross-entropy: how many predictions are right, and how many count.
  Value counted = {};
  int64_t classes = 0;  // If the label holds the numbers of classes.
};
LossTerm add_loss(const Loss& loss, Value scores, Value label);

// What the loss divides its sum by, in units that are the same for each part of a batch.
double mass_of(const Loss& loss, int64_t classes, const Tensor& label);

// The first element of the label that the loss cannot take, and why.
struct LabelFault {
  int64_t sample;
  std::string cause;
};
std::optional<LabelFault> find_fault(const Loss& loss, int64_t classes, const Tensor& label);

}  // namespace dunnock
