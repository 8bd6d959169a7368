#include "train/augment.h"

#include <cstring>

#include "core/check.h"
#include "core/integer.h"

namespace dunnock {

void augment(const Tensor& picture, const Dealing& dealing, Digest chance, std::byte* out) {
  const Shape& shape = picture.shape();
  require(shape.size() == 2 || shape.size() == 3, "flip and crop need pictures, but a sample is {}", shape);
  const int first = shape.size() == 3 && shape[0] <= 4 && shape[2] > 4 ? 1 : 0;
  const int64_t height = shape[first];
  const int64_t width = shape[first + 1];
  const int64_t pixel = picture.type().bytes() / std::max<int64_t>(shape.product(0, first + 2), 1);
  const auto shift = [&](uint64_t bits) { return static_cast<int64_t>(bits % (2 * dealing.crop + 1)) - dealing.crop; };
  const int64_t down = shift(chance.low);
  const int64_t across = shift(chance.high >> 1);
  const bool mirrors = dealing.flip && chance.high % 2 == 1;
  std::memset(out, 0, picture.bytes().size());
  const Range columns = {std::max<int64_t>(-across, 0), std::min(width - across, width)};
  for (int64_t row = 0; row < shape.product(0, first + 1) && !columns.empty(); ++row) {
    if (row % height + down < 0 || row % height + down >= height) continue;
    const std::byte* from = picture.data() + ((row + down) * width + across) * pixel;
    std::byte* to = out + row * width * pixel;
    if (!mirrors) std::memcpy(to + columns.begin * pixel, from + columns.begin * pixel, columns.size() * pixel);
    for (int64_t x = columns.begin; mirrors && x < columns.end; ++x)
      std::memcpy(to + (width - 1 - x) * pixel, from + x * pixel, pixel);
  }
}

}  // namespace dunnock
