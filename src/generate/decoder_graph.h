// The layers of a language model as a graph, for generating and for training alike.
#pragma once

#include "formats/language_model.h"

namespace dunnock {

struct DecoderGraph {
  // From the embeddings [rows, width] to the input of the head. With `last_row`, an int64 [1], only for that row.
  Value run(Value x, Value last_row = {}) const;

  const LanguageModel& model;
  Value turns;  // See Rotate.
  std::function<Value(size_t layer, Value q, Value k, Value v)> attend;
  // The factors of a layer, which are absent if it has none. See LoraAdapter.
  std::function<std::pair<Value, Value>(const Linear&)> lora;
  double lora_scale;
};

}  // namespace dunnock
