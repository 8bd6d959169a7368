#include "backends/cpu/product_layer.h"

#include "ops/integer_layers.h"
#include "ops/matmul.h"

namespace dunnock::cpu {
namespace {

// True if the GEMM core stores each result once.
bool sums_in_one_go(const Target& target, const Node& node) {
  const ConvGeometry g(node);
  const bool is_fp32 = (node.as<Conv>() || node.as<MatMul>()) && target.precision() == DType::f32;
  return is_fp32 && g.depth() <= kMaxDepth && g.out.channels >= target.simd().lanes;
}

}  // namespace

ProductLayer::ProductLayer(Target& target, const Node& node, const Nodes& tail, DType operand, int step,
                           int narrow_unit)
    : epilogue_(target, &node, tail, true, sums_in_one_go(target, node)),
      simd_(target.simd()),
      g_(node),
      planar_(planar_source(target, node) != nullptr),
      reads_planes_(planar_ && narrow_unit == 0),
      filters_(g_.out.channels / g_.groups),
      steps_(g_.depth(), run_length(g_, reads_planes_), step, reads_planes_ ? g_.in.channels : 1),
      panels_(simd_, steps_.count() * step * static_cast<int64_t>(size_of(operand)) / kWordBytes, filters_,
              panel_multiple(target, g_.depth() * g_.out.channels), narrow_unit),
      parts_(filter_parts(g_, panels_)),
      convert_(simd_, node.input(0).dtype(), operand) {
  channel_parts = std::ssize(parts_);
  is_pixelwise = g_.is_pointwise() && !planar_;
  inputs = {{!planar_, false}};
  const char* name = node.input(1).rank() == 2 ? "dense" : is_pixelwise ? "conv_1x1" : "conv";
  phases = {{name, g_.flops()}};
}

void ProductLayer::plan_blocks(const Target& target, int64_t weights_size, int64_t row_scratch) {
  weight_bytes = weights_size;
  const int64_t pixels = (is_pixelwise ? g_.out.batch : 1) * g_.out.pixels();
  splits_by_channel = channel_parts >= target.threads() && g_.depth() * packed_columns() > 2 * pixels * g_.in.channels;
  // Weights that do not fit the cache are read once for as many pixels as do.
  const int64_t pixel_bytes = g_.in.channels * g_.y.stride * g_.x.stride * convert_.size();
  block_ = kRowsPerBlock;
  if (weight_bytes > target.cache_bytes() / 4) block_ = std::max(block_, target.cache_bytes() / 2 / pixel_bytes);

  const int64_t largest_block = std::min(pixels, block_ * 3 / 2 + kWholeTiles);
  copy_offset_ = round_up(largest_block * row_scratch * kWordBytes, kCacheLine);
  int64_t copy_bytes = 0;
  if (!is_pixelwise) {
    const int64_t bands = ceil_div(g_.out.pixels(), std::max(block_, 4 * kRowsPerBlock));
    copy_bytes = band_
                     .emplace(g_,
                              reads_planes_ ? Planes::kept
                              : planar_     ? Planes::interleaved
                                            : Planes::none,
                              convert_, steps_, ceil_div(g_.out.height, bands))
                     .bytes();
  } else if (steps_.size() > 1) {
    offsets_ = steps_.offsets();
    if (convert_.changes_type() || steps_.overreaches()) {
      copy_pitch_ = g_.in.channels;
      copy_bytes = largest_block * copy_pitch_ * convert_.size() + kCacheLine;
    }
  }
  scratch_floats = ceil_div(copy_offset_ + copy_bytes, kWordBytes);
}

Stage ProductLayer::stage(const std::shared_ptr<ProductLayer>& layer, Node& node, Value last_input) {
  return layer->epilogue_.complete_convolution(layer, node, layer->planar_, last_input);
}

void ProductLayer::run(const LayerCall& call) const {
  const Image& in = call.inputs[0];
  if (!band_) {
    const int32_t* offsets = offsets_.empty() ? nullptr : offsets_.data();
    call.for_each_run(0, call.rows, [&](Range rows) {
      multiply_rows(call, {in.at(rows.begin), in.pitch, nullptr, offsets, in.size}, rows);
    });
    return;
  }
  const int64_t bands = ceil_div(call.rows.size(), band_->rows());
  for (int64_t i = 0; i < bands; ++i) {
    const Range share = share_of(call.rows.size(), i, bands);
    const Range band = {call.rows.begin + share.begin, call.rows.begin + share.end};
    const LeftMatrix a =
        band_->load(in, band, padding(call), reinterpret_cast<std::byte*>(call.scratch) + copy_offset_);
    call.for_each_run(
        1, band, [&](Range rows) { multiply_rows(call, a.from_row((rows.begin - band.begin) * g_.out.width), rows); });
  }
}

// `rows` are contiguous in the output.
void ProductLayer::multiply_rows(const LayerCall& call, const LeftMatrix& a, Range rows) const {
  const int64_t pixels = rows.size() * call.out.width;
  const int64_t blocks = pixels <= block_ ? 1 : (pixels + block_ / 2) / block_;
  for (int64_t i = 0; i < blocks; ++i) {
    const Range block = blocks == 1 ? Range{0, pixels} : share_of(pixels, i, blocks, kWholeTiles);
    if (block.empty()) continue;
    LeftMatrix left = a.from_row(block.begin);
    if (copy_pitch_ > 0) {
      std::byte* copy = reinterpret_cast<std::byte*>(call.scratch) + copy_offset_;
      convert_({static_cast<const std::byte*>(left.data), left.pitch, copy, copy_pitch_, block.size(), g_.in.channels});
      left = {copy, copy_pitch_, nullptr, left.offsets, convert_.size()};
    }
    multiply(call, left, rows.begin, block);
  }
}

}  // namespace dunnock::cpu
