#include "runtime/stored_ops.h"

#include <cstring>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/coded.h"
#include "ops/detection.h"
#include "ops/indexing.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/sequences.h"
#include "ops/window.h"

namespace dunnock {
namespace {

template <class Attributes>
std::string bytes_of_attributes(const Attributes& given) {
  static_assert(std::is_trivially_copyable_v<Attributes>);
  Attributes attributes = given;
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&attributes);
#endif
  return {reinterpret_cast<const char*>(&attributes), sizeof(attributes)};
}

template <class T>
bool take_if(const Op& op, PlainOp& plain) {
  const T* own = op.as<T>();
  if constexpr (requires { typename T::Attributes; }) {
    static_assert(sizeof(T) < sizeof(Op) + sizeof(typename T::Attributes) + alignof(Op), "it holds more than those");
    if (own != nullptr) plain.attributes = bytes_of_attributes<typename T::Attributes>(*own);
  } else {
    static_assert(sizeof(T) == sizeof(Op), "it has attributes");
  }
  plain.kind += own == nullptr ? 1 : 0;
  return own != nullptr;
}

template <class T>
OpPtr make_plain(std::string_view bytes) {
  if constexpr (requires { typename T::Attributes; }) {
    std::array<char, sizeof(typename T::Attributes)> attributes;
    std::memcpy(attributes.data(), bytes.data(), attributes.size());
    return std::make_shared<T>(std::bit_cast<typename T::Attributes>(attributes));
  } else {
    return std::make_shared<T>();
  }
}

template <class... Ts>
struct Kinds {
  static bool take(const Op& op, PlainOp& plain) { return (take_if<Ts>(op, plain) || ...); }
  static constexpr std::array kMakers = {make_plain<Ts>...};
};

// Random is left out, since lowering may draw its seed.
using PlainKinds =
    Kinds<Reshape, Binary, Unary, Cast, Conv, Transpose, Slice, Concat, Broadcast, Activation, MatMul, Quantize,
          Dequantize, Snap, IntegerBinary, IntegerSum, IntegerSoftmax, DynamicQuantize, DequantizeBlocks, BlockMatMul,
          ConvTranspose, Pool, Pad, Bitcast, Reduce, Cumulative, ArgSort, Gather, FlatIndex, Scatter, Compact, Select,
          PRelu, Softmax, Normalize, Moments, ChannelAffine, Attention, Lstm, Gru, Suppress, RoiAlign>;

}  // namespace

std::optional<PlainOp> as_plain(const Op& op) {
  PlainOp plain = {};
  return PlainKinds::take(op, plain) ? std::optional(std::move(plain)) : std::nullopt;
}

OpPtr from_plain(uint8_t kind, std::string_view attributes) {
  return PlainKinds::kMakers[kind](attributes);
}

}  // namespace dunnock
