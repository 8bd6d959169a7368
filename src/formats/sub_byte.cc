#include "formats/sub_byte.h"

#include "core/check.h"
#include "core/integer.h"

namespace dunnock {

ConstantPtr unpack_codes(const ConstantPtr& packed, int bits, const TensorType& type) {
  type.validate();
  const int64_t needed = ceil_div(type.elements() * bits, 8);
  require(packed->type().bytes() == needed, "{} codes of {} bits take {} bytes, but the file has {}", type.elements(),
          bits, needed, packed->type().bytes());
  return std::make_shared<Constant>(type, packed->identity().then("unpacked", bits, type.dtype, type.shape), [=] {
    const Tensor bytes = packed->get();
    const auto* in = reinterpret_cast<const uint8_t*>(bytes.data());
    const int sign = type.dtype == DType::i8 ? 1 << (bits - 1) : 0;
    Tensor codes(type);
    for (int64_t i = 0, count = type.elements(); i < count; ++i) {
      const int code = in[i * bits >> 3] >> (i * bits & 7) & ((1 << bits) - 1);
      codes.data()[i] = static_cast<std::byte>((code ^ sign) - sign);
    }
    return codes;
  });
}

Tensor pack_codes(const Tensor& codes, int bits) {
  Tensor packed = Tensor::zeros({DType::u8, {ceil_div(codes.elements() * bits, 8)}});
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  for (int64_t i = 0, count = codes.elements(); i < count; ++i)
    packed.data()[i * bits >> 3] |= (codes.data()[i] & mask) << (i * bits & 7);
  return packed;
}

}  // namespace dunnock
