#include <cstdio>  // jpeglib.h needs FILE.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/check.h"
#include "eval/evaluate.h"
#include "media/image.h"
#include "ops/movement.h"

namespace dunnock::media {
namespace {

// libjpeg leaves through its error callback. It is built with unwind tables on both targets, so that can throw.
[[noreturn]] void throw_error(j_common_ptr state) {
  char message[JMSG_LENGTH_MAX];
  state->err->format_message(state, message);
  fail("the JPEG file cannot be decoded: {}", message);
}

struct Decoder {
  Decoder() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    // A file that is cut short would otherwise be filled up with grey.
    errors.emit_message = [](j_common_ptr common, int /*level*/) {
      if (common->err->msg_code == JWRN_JPEG_EOF) throw_error(common);
    };
    jpeg_create_decompress(&state);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&state); }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct state{};
};

// The orientation tag, from 1 to 8, in the first directory of an EXIF segment.
uint32_t exif_orientation(std::string_view segment) {
  constexpr uint32_t kOrientationTag = 0x112;
  if (!segment.starts_with({"Exif\0\0", 6})) return 1;
  const std::string_view tiff = segment.substr(6);
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'M' ? i : size - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

Tensor upright(const Tensor& picture, uint32_t orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  Graph graph;
  Value x = graph.add_input("picture", picture.type());
  if (orientation >= 5) x = transpose(x, {1, 0, 2});
  if (orientation % 4 == 2 || orientation % 4 == 3) x = reverse(x, 1);
  if (orientation % 4 == 3 || orientation % 4 == 0) x = reverse(x, 0);
  graph.add_output("upright", x);
  return evaluate(graph, {&picture, 1})[0];
}

}  // namespace

bool is_jpeg(std::string_view bytes) {
  return bytes.starts_with("\xff\xd8\xff");
}

Tensor decode_jpeg(std::string_view bytes) {
  Decoder decoder;
  jpeg_decompress_struct& state = decoder.state;
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&state, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&state, TRUE);
  const int64_t height = state.image_height;
  const int64_t width = state.image_width;
  if (height * width > kMaxPixels) unsupported("{}x{} pixels are past the limit of {}", width, height, kMaxPixels);
  if (state.num_components == 4) unsupported("CMYK pictures are not supported; convert the file to RGB");
  uint32_t orientation = 1;
  for (const auto* marker = state.marker_list; marker != nullptr && orientation == 1; marker = marker->next) {
    orientation = exif_orientation({reinterpret_cast<const char*>(marker->data), marker->data_length});
  }

  state.out_color_space = JCS_RGB;
  jpeg_start_decompress(&state);
  const Tensor picture({DType::u8, {height, width, 3}});
  while (state.output_scanline < height) {
    JSAMPROW row = picture.values<uint8_t>().data() + state.output_scanline * width * 3;
    jpeg_read_scanlines(&state, &row, 1);
  }
  return upright(picture, orientation);
}

}  // namespace dunnock::media
