#include "media/idx.h"

#include <zlib.h>

#include <bit>
#include <cstring>
#include <map>

#include "core/check.h"

namespace dunnock::media {

Tensor load_idx(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  require(file, "cannot read the file: {}", std::strerror(errno));
  const auto read = [&](void* to, size_t bytes) { return gzfread(to, 1, bytes, file.get()) == bytes; };
  const std::map<int, DType> types = {{8, DType::u8},   {9, DType::i8},   {11, DType::i16},
                                      {12, DType::i32}, {13, DType::f32}, {14, DType::f64}};
  uint8_t start[4];
  require(read(start, 4) && start[0] == 0 && start[1] == 0 && types.contains(start[2]) && start[3] <= 8,
          "not a .npy or IDX file");
  TensorType type = {types.at(start[2])};
  for (uint32_t size = 0; type.shape.size() < start[3]; type.shape.push_back(std::byteswap(size)))
    require(read(&size, 4), "the file is cut short");
  type.validate();
  // Deflate shrinks nothing by more than this, so a damaged header cannot ask for far more memory than the file holds.
  constexpr int64_t kMaxRatio = 1032;
  require(type.bytes() / kMaxRatio <= static_cast<int64_t>(std::filesystem::file_size(path)), "the file is cut short");
  Tensor tensor(type);
  require(read(tensor.data(), tensor.bytes().size()), "the file is cut short or damaged");
  // Reading on makes zlib check its sum.
  require(gzread(file.get(), start, 1) == 0, "the file is damaged, or longer than {}", type);
  for (size_t at = 0, size = size_of(type.dtype); size > 1 && at < tensor.bytes().size(); at += size)
    std::reverse(tensor.data() + at, tensor.data() + at + size);
  return tensor;
}

}  // namespace dunnock::media
