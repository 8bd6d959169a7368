// The element-wise nodes that a layer applies to its result before that leaves the cache.
#pragma once

#include "backends/cpu/layer.h"
#include "backends/cpu/program.h"

namespace dunnock::cpu {

class Epilogue {
 public:
  // `tail` follows `main`, whose input is the layer's first. If the layer's kernel takes a Finish, a residual add and
  // a clamp at the start of the tail go there; for an integer layer with real results, so do a factor and any addend.
  // If the kernel also gates, so does a clamp's gradient.
  // With no `main`, the tail reads nothing but the layer's inputs.
  Epilogue(const Target& target, const Node* main, Nodes tail, bool kernel_finishes, bool kernel_gates = false);

  // Adds the epilogue to a layer that is set up otherwise, and makes the stage. `nodes` are the layer's own, and so is
  // `last_input`, if there is one.
  Stage complete(std::shared_ptr<Layer> layer, Nodes nodes, Value input, Value last_input = {}) const;
  // The same for a convolution, which takes over the transpose in front of it if it `reads_planes`.
  Stage complete_convolution(std::shared_ptr<Layer> layer, Node& node, bool reads_planes, Value last_input = {}) const;

  // For the pixels from the start of row y plus `pixel` on, and the channels from `channel` on.
  Finish finish(const LayerCall& call, const float* bias, int64_t y, int64_t pixel, int64_t channel) const {
    Finish result = {bias != nullptr ? bias + channel : nullptr, nullptr, 0, low_, high_, gates_};
    if (addends_ == 0) return result;
    result.addend_pitch = call.inputs[1].pitch;
    result.addend = call.inputs[1].row(y) + pixel * result.addend_pitch + channel;
    return result;
  }

  // The same for an integer layer, from its first channel on.
  void add_operands(const LayerCall& call, int64_t y, int64_t pixel, IntegerFinish& finish) const {
    const Image* next = call.inputs.data() + 1;
    const auto take = [&](Block& block) {
      block = {next->at(y, pixel), next->pitch, next->repeats};
      ++next;
    };
    if (has_factor_) take(finish.factor);
    for (int i = 0; i < addends_; ++i) take(finish.addends[i]);
    finish.low = low_;
    finish.high = high_;
    finish.sum = &integer_sum_;
  }

  // Runs the rest in place, on pixels that are contiguous from the start of row y.
  void run(const LayerCall& call, int64_t y, Range pixels, Range channels) const {
    if (!program_.empty()) run_program(call, y, pixels, channels);
  }

  // True if the batch can be one tall image to it. It is for planning.
  bool spans_batch(const Shape& result) const {
    return std::ranges::all_of(operands_, [&](Value x) {
      return x.elements() == x.dim(-1) || x.shape().with(x.rank() - 1, result.back()) == result;
    });
  }

  bool has_program() const { return !program_.empty(); }

 private:
  void run_program(const LayerCall& call, int64_t y, Range pixels, Range channels) const;

  // The operands that the kernel takes come first.
  size_t absorbed() const { return addends_ + (has_factor_ ? 1 : 0); }

  Program program_;
  bool has_main_;
  bool has_factor_ = false;
  bool gates_ = false;
  int addends_ = 0;
  IntegerParameters integer_sum_{};
  float low_ = Finish().low;
  float high_ = Finish().high;
  // These are valid only while planning.
  Nodes tail_;
  Values operands_;
  int lanes_;
};

// The stage of one node, for a layer that has a public `epilogue`.
template <class T, class... More>
Stage stage_of(Target& target, Node& node, const Nodes& tail, const More&... more) {
  const auto layer = std::make_shared<T>(target, node, tail, more...);
  return layer->epilogue.complete(layer, {&node}, node.input(0));
}

// "+add+clamp".
std::string tail_suffix(const Nodes& tail);

}  // namespace dunnock::cpu
