// Packing small codes into words, and back.
#include <bit>

#include "core/integer.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

// Codes are packed in groups: each group is a number in base `radix`, and takes `width` bits.
struct Packing {
  explicit Packing(const Call& n) : group(n.integer("group_size", 1)) {
    radix = n.has("bits") ? int64_t{1} << std::clamp<int64_t>(n.integer("bits"), 0, 9) : n.integer("radix");
    int64_t values = 1;
    require(radix >= 2 && radix <= 256 && group > 0, "the radix must be from 2 to 256, and the group size positive");
    for (int64_t i = 0; i < group; ++i)
      require(!__builtin_mul_overflow(values, radix, &values), "a group does not fit 63 bits");
    width = std::bit_width(static_cast<uint64_t>(values - 1));
  }

  int64_t group;
  int64_t radix;
  int64_t width;
};

Value powers(Value like, int64_t base, int64_t count) {
  return pow(scalar_like(like, static_cast<double>(base)), iota(like.graph(), count));
}

// These two turn runs of `count` digits along the last axis into numbers, and back. The lowest digit comes first.
Value from_digits(Value x, int64_t base, int64_t count) {
  const int64_t numbers = ceil_div(x.dim(-1), count);
  const Value runs = reshape(with_length(x, -1, numbers * count), x.shape().with(x.rank() - 1, numbers) + Dims{count});
  return squeeze(reduce_sum(runs * powers(x, base, count), {-1}), -1);
}

Value to_digits(Value x, int64_t base, int64_t count) {
  const Value digits = binary(BinaryKind::remainder, unsqueeze(x, -1) / powers(x, base, count),
                              scalar_like(x, static_cast<double>(base)));
  return reshape(digits, x.shape().with(x.rank() - 1, x.dim(-1) * count));
}

Value pack(const Call& n) {
  const Packing p(n);
  const DType word = dtype_for(n.integer("output_type", 2));
  const Value codes = cast(move_axis(n.input(0), n.integer("axis", -1), -1), DType::i64);
  const Value words = from_digits(to_digits(from_digits(codes, p.radix, p.group), 2, p.width), 2,
                                  8 * static_cast<int64_t>(size_of(word)));
  return move_axis(cast(words, word), -1, n.integer("axis", -1));
}

Value unpack(const Call& n) {
  const Packing p(n);
  const Value words = move_axis(n.input(0), n.integer("axis", -1), -1);
  const Value bits = to_digits(cast(words, DType::i64), 2, 8 * static_cast<int64_t>(size_of(words.dtype())));
  const Value codes = to_digits(from_digits(bits, 2, p.width), p.radix, p.group);
  return move_axis(cast(slice(codes, -1, 0, n.lowering().known_integer(n.input(1))), DType::u8), -1,
                   n.integer("axis", -1));
}

}  // namespace

Operators packing_operators() {
  return {
      {"Pack", pack, "axis bits group_size output_type radix"},
      {"Unpack", unpack, "axis bits group_size radix"},
  };
}

}  // namespace dunnock::onnx
