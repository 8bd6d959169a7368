// The edits that ready an ONNX model for training. Each takes the nodes in order, and leaves them so.
#pragma once

#include "formats/onnx/editor.h"
#include "formats/tunable.h"

namespace dunnock::onnx {

// Gives each weight an initializer of its own, and puts batch norm and dropout in their inference forms.
void normalize_weights(Editor& editor);
// The main graph's initializers that are weights, in the order in which nodes first read them.
std::vector<Weight> find_weights(const GraphProto& graph);
// Half floats become fp32 initializers with a cast.
void set_weight(Editor& editor, std::string_view name, const ConstantPtr& value);

// Replaces the last layer in front of the first output, and drops its softmax. Returns the names of the new weights.
std::vector<std::string> replace_head(Editor& editor, int64_t classes, uint64_t seed);

// From each node that LoRA can adapt and that a target matches, to the name of its weight.
std::map<std::string, std::string> find_lora_targets(const GraphProto& graph, const std::vector<Weight>& weights,
                                                     const Lora& lora);
// Adds "WEIGHT.lora_A" and "WEIGHT.lora_B" as a branch beside each node, or with `merged`, adds their product to its
// weight.
void add_lora(Editor& editor, const std::map<std::string, std::string>& targets, const Lora& lora, uint64_t seed,
              const WeightValues* merged);

// Makes the first axis of the inputs open, and mends the shapes that the exporter fixed. Returns false if it is open.
bool open_batch(Editor& editor);

// See Tunable.
std::vector<std::string> frozen_features(const GraphProto& graph, const std::vector<std::string>& parameters);

}  // namespace dunnock::onnx
