// Convolution, and products with a matrix, directly on the GEMM core. This part walks the pixels and lays out
// their windows; the layers that derive from it hold the weights.
#pragma once

#include <optional>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/padded_band.h"

namespace dunnock::cpu {

class ProductLayer : public Layer {
 public:
  // The core reads the input as `operand`, in steps of `step` elements. For `narrow_unit`, see Panels.
  ProductLayer(Target& target, const Node& node, const Nodes& tail, DType operand, int step, int narrow_unit = 0);

  Range input_rows(Range rows) const final { return g_.input_rows(rows); }
  void run(const LayerCall& call) const final;

  static Stage stage(const std::shared_ptr<ProductLayer>& layer, Node& node, Value last_input = {});

 protected:
  // Once the weights are packed. `row_scratch` counts the words that multiply() needs for each pixel.
  void plan_blocks(const Target& target, int64_t weights_size, int64_t row_scratch = 0);
  int64_t packed_columns() const { return g_.groups * panels_.total_width(); }

  // Runs the epilogue's program once a part is computed. A few pixels wait for the last part, which saves calls.
  void after_part(const LayerCall& call, int64_t y, Range pixels, int64_t part) const {
    if (pixels.size() > kFewPixels) return epilogue_.run(call, y, pixels, parts_[part].channels);
    if (part + 1 == call.parts.end)
      epilogue_.run(call, y, pixels, {parts_[call.parts.begin].channels.begin, parts_[part].channels.end});
  }

  // Computes call.parts of these pixels, which count from the start of row y.
  virtual void multiply(const LayerCall& call, const LeftMatrix& a, int64_t y, Range pixels) const = 0;
  virtual std::byte padding(const LayerCall& /*call*/) const { return {}; }

  const Epilogue epilogue_;
  const Simd& simd_;
  ConvGeometry g_;
  bool planar_;
  bool reads_planes_;
  int64_t filters_;  // In each group.
  Steps steps_;
  Panels panels_;
  std::vector<FilterPart> parts_;

 private:
  static constexpr int64_t kFewPixels = 4;

  void multiply_rows(const LayerCall& call, const LeftMatrix& a, Range rows) const;

  Converter convert_;
  int64_t block_ = 0;
  std::optional<PaddedBand> band_;
  std::vector<int32_t> offsets_;  // For a pointwise layer whose steps have several elements.
  int64_t copy_pitch_ = 0;        // Not 0 if a pointwise layer copies its input.
  int64_t copy_offset_ = 0;       // Where that copy or the band starts in the scratch memory.
};

}  // namespace dunnock::cpu
