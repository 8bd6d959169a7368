// Tensors that are held as integer codes, with a scale and a zero point for each block of them.
#pragma once

#include <optional>

#include "ops/quantize.h"

namespace dunnock {

struct BlockAttributes {
  Dims block;                 // How many entries along each axis share a scale.
  int bits;                   // That a code needs.
  bool rounds_input = false;  // The model allows a product to round its input to 8 bits.

  void fields(auto field) const {
    field("block", block);
    field("bits", bits);
    field("rounds_input", rounds_input);
  }
};

// Inputs: the codes, and the fp32 scales and the zero points of the blocks.
struct DequantizeBlocks final : OpWith<BlockAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "dequantize_blocks"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// x[..., k] times weights[n, k], which are given as the inputs of DequantizeBlocks.
struct BlockMatMul final : OpWith<BlockAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "block_matmul"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// scales * (codes - zeros). All three have one rank. With no scales it stands for int32 values.
struct Coded {
  // Along each axis, `scales` and `zeros` have one entry, or one for each code.
  static Coded with_broadcast(Value codes, Value scales, Value zeros);

  Value decoded() const;
  // True if the scales and zero points vary along no other axis.
  bool varies_only_along(int axis) const;
  Coded transposed(const Dims& order) const;

  Value codes;
  Value scales;
  Value zeros;
  Dims block;
  int bits = 8;
};

// Looks through the views and concatenations between `value` and its 8-bit or 16-bit codes, and repeats them on those.
std::optional<Coded> as_coded(Value value);

// Repeats each entry of `parameters` for its block of a tensor of this shape, unless broadcasting does that.
Value spread_over_blocks(Value parameters, const Dims& block, const Shape& shape);

}  // namespace dunnock
