#include <png.h>

#include <cstring>

#include "core/check.h"
#include "media/image.h"

namespace dunnock::media {
namespace {

// libpng leaves through its error callback. It is built with unwind tables on both targets, so that can throw.
[[noreturn]] void throw_error(png_structp /*png*/, const char* message) {
  fail("the PNG file is damaged: {}", message);
}

void read_bytes(png_structp png, png_bytep to, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "it is cut short");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

struct Decoder {
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error, [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

bool is_png(std::string_view bytes) {
  return bytes.starts_with("\x89PNG");
}

Tensor decode_png(std::string_view bytes) {
  const Decoder decoder;
  png_structp png = decoder.png;
  png_set_read_fn(png, &bytes, read_bytes);
  png_read_info(png, decoder.info);
  const int64_t height = png_get_image_height(png, decoder.info);
  const int64_t width = png_get_image_width(png, decoder.info);
  if (height * width > kMaxPixels) unsupported("{}x{} pixels are past the limit of {}", width, height, kMaxPixels);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  const png_color_16 white = {0, 255, 255, 255, 255};
  png_set_background(png, &white, PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
  png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);

  Tensor picture({DType::u8, {height, width, 3}});
  std::vector<png_bytep> rows;
  for (int64_t y = 0; y < height; ++y) rows.push_back(picture.values<uint8_t>().data() + y * width * 3);
  png_read_image(png, rows.data());
  return picture;
}

}  // namespace dunnock::media
