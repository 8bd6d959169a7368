// Winograd's transforms spread a NaN or an infinity over a whole tile, so such a tile is computed again, tap by tap.
#pragma once

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/filter_view.h"

namespace dunnock::cpu {

class TileRepair {
 public:
  struct Tile {
    int64_t image;  // Among those that lie one below the other.
    Range rows;
    Range columns;
    Range channels;
    const float* products;  // [point][channel]
    int64_t points;
    int64_t point_pitch;
  };

  // A `planar` input is channels-first.
  TileRepair(const Node& node, const FilterView& view, bool planar);
  TileRepair(const TileRepair&) = delete;
  ~TileRepair();

  // A tile that is computed again reads the addend again, so the result may not take its place.
  static void keep_inputs(Layer& layer) {
    for (InputAccess& input : layer.inputs) input.may_be_output = false;
  }

  // Only the channels whose products are not finite, or nearly so, are redone. The bits thus do not depend on panels.
  void redo(const LayerCall& call, const Epilogue& epilogue, const float* bias, const Tile& tile) const;

 private:
  float sum(const Image& in, const float* filters, int64_t image, int64_t y, int64_t x, int64_t filter) const;

  ConvGeometry g_;
  FilterView view_;
  bool planar_;
  ConstantPtr source_;  // Null if the run computes the weights.
};

}  // namespace dunnock::cpu
