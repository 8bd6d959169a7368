#include "backends/cpu/tile_repair.h"

#include <cmath>
#include <mutex>

#include "eval/known.h"

namespace dunnock::cpu {
namespace {

// The plain filters that a tile with a NaN last needed. One copy serves all layers, so such input costs little memory.
class PlainFilters {
 public:
  static Tensor of(const ConstantPtr& source) {
    const std::lock_guard lock(mutex_);
    if (source_.lock() != source) std::tie(filters_, source_) = std::pair(source->get(), source);
    return filters_;
  }

  static void forget(const ConstantPtr& source) {
    const std::lock_guard lock(mutex_);
    if (source && source_.lock() == source) std::tie(filters_, source_) = std::pair(Tensor(), ConstantPtr());
  }

 private:
  static inline std::mutex mutex_;
  static inline std::weak_ptr<const Constant> source_;
  static inline Tensor filters_;
};

}  // namespace

TileRepair::TileRepair(const Node& node, const FilterView& view, bool planar)
    : g_(node),
      view_(view),
      planar_(planar),
      source_(is_constant(node.input(1)) ? constant_of(node.input(1)) : nullptr) {}

TileRepair::~TileRepair() {
  PlainFilters::forget(source_);
}

float TileRepair::sum(const Image& in, const float* filters, int64_t image, int64_t y, int64_t x,
                      int64_t filter) const {
  const int64_t channels = g_.in.channels / g_.groups;
  const int64_t first = filter / (g_.out.channels / g_.groups) * channels;
  const Range down = g_.y.taps_within(y, {0, g_.in.height});
  const Range across = g_.x.taps_within(x, {0, g_.in.width});
  float total = 0;
  for (int64_t i = down.begin; i < down.end; ++i) {
    for (int64_t j = across.begin; j < across.end; ++j) {
      const int64_t row = image * g_.in.height + g_.y.position(y, i);
      const float* pixel = planar_ ? reinterpret_cast<const float*>(in.data) + row * g_.in.width + g_.x.position(x, j)
                                   : in.row(row) + g_.x.position(x, j) * in.pitch + first;
      for (int64_t c = 0; c < channels; ++c) {
        total += pixel[c * (planar_ ? g_.in.pixels() : 1)] *
                 view_.weight(filters, filter, (i * g_.x.size + j) * channels + c);
        if (std::isnan(total)) return total;
      }
    }
  }
  return total;
}

void TileRepair::redo(const LayerCall& call, const Epilogue& epilogue, const float* bias, const Tile& tile) const {
  const Tensor plain = source_ ? PlainFilters::of(source_) : Tensor();
  const float* filters = source_ ? floats_of(plain) : call.weights[0].as<float>();
  for (int64_t c = tile.channels.begin; c < tile.channels.end; ++c) {
    float probe = 0;
    for (int64_t point = 0; point < tile.points; ++point)
      probe += tile.products[point * tile.point_pitch + c - tile.channels.begin] * 64;
    for (int64_t y = tile.rows.begin; y < std::min(tile.rows.end, g_.out.height) && !std::isfinite(probe); ++y) {
      for (int64_t x = tile.columns.begin; x < std::min(tile.columns.end, g_.out.width); ++x) {
        const int64_t row = tile.image * g_.out.height + y;
        const Finish finish = epilogue.finish(call, bias, row, x, c);
        const float total = sum(call.inputs[0], filters, tile.image, y, x, c) + *finish.bias +
                            (finish.addend != nullptr ? *finish.addend : 0);
        call.out.row(row)[x * call.out.pitch + c] = std::min(std::max(total, finish.low), finish.high);
      }
    }
  }
}

}  // namespace dunnock::cpu
