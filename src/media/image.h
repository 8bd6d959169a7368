// Decoding pictures, and fitting them to a model's input.
#pragma once

#include <string_view>

#include "dunnock/model.h"

namespace dunnock::media {

// Pictures with more pixels are refused before they are decoded.
constexpr int64_t kMaxPixels = int64_t{1} << 28;

bool is_png(std::string_view bytes);
bool is_jpeg(std::string_view bytes);
// These give uint8[height, width, 3], upright. Grey is repeated, and what is transparent is laid on white.
Tensor decode_png(std::string_view bytes);
Tensor decode_jpeg(std::string_view bytes);

enum class Layout : uint8_t { automatic, nchw, nhwc };
enum class Fit : uint8_t { stretch, crop, none };

struct ImageOptions {
  Layout layout = Layout::automatic;
  Fit fit = Fit::stretch;
  bool bgr = false;
  // An element is (pixel - mean) * scale, with pixels from 0 to 255. Each list has one entry, or one for each channel.
  // By default a float input gets 0 to 1, uint8 gets the pixels, and int8 gets them less 128.
  std::vector<double> mean = {};
  std::vector<double> scale = {};
};

struct Prepared {
  Tensor tensor;
  std::string applied;     // What was done, in words.
  bool is_scaled = false;  // By the options' mean and scale.
};

// Open dimensions of `wanted` take the picture's own size.
Prepared prepare_image(const Tensor& picture, const TensorInfo& wanted, const ImageOptions& options);

}  // namespace dunnock::media
