#include "media/audio.h"

#include <sndfile.h>

#include <numeric>
#include <utility>

#include "core/check.h"
#include "core/element.h"

namespace dunnock::media {
namespace {

std::vector<float> read_mono(SNDFILE* file, int channels) {
  constexpr int64_t kFramesPerRead = 4096;
  std::vector<float> block(kFramesPerRead * channels);
  std::vector<float> samples;
  for (sf_count_t frames = 0; (frames = sf_readf_float(file, block.data(), kFramesPerRead)) > 0;) {
    for (const float* frame = block.data(); frame < block.data() + frames * channels; frame += channels) {
      samples.push_back(std::accumulate(frame, frame + channels, 0.0f) / static_cast<float>(channels));
    }
  }
  return samples;
}

Shape shape_for(const TensorInfo& wanted, int64_t samples) {
  Shape shape = wanted.has_shape ? wanted.shape : Shape{1, -1};
  const bool has_fixed_length = std::ranges::any_of(shape, [](int64_t size) { return size > 1; });
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] < 0) shape[axis] = has_fixed_length ? 1 : std::exchange(samples, 1);
  }
  require(!shape.empty() && std::ranges::max(shape) == shape.product(),
          "input '{}' is {}, which does not take a waveform", wanted.name, wanted);
  return shape;
}

}  // namespace

Prepared load_audio(const std::filesystem::path& path, const TensorInfo& wanted) {
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  require(file, "the sound file cannot be decoded: {}", sf_strerror(nullptr));
  require(is_float(wanted.dtype) || wanted.dtype == DType::i16, "input '{}' is {}, which does not take a waveform",
          wanted.name, wanted);
  const std::vector<float> samples = read_mono(file.get(), info.channels);
  require(!samples.empty(), "the file holds no sound");

  const Tensor tensor = Tensor::zeros({wanted.dtype, shape_for(wanted, std::ssize(samples))});
  for (int64_t i = 0; i < std::min(tensor.elements(), std::ssize(samples)); ++i) {
    const double sample =
        is_float(wanted.dtype) ? samples[i] : std::clamp(std::round(samples[i] * 32768.0), -32768.0, 32767.0);
    store_element(wanted.dtype, tensor.data(), i, sample);
  }
  std::string applied = text("{} samples at {} Hz", samples.size(), info.samplerate);
  if (info.channels > 1) applied += text(", {} channels mixed to one", info.channels);
  if (tensor.elements() != std::ssize(samples)) {
    applied +=
        text(", {} to {}", tensor.elements() < std::ssize(samples) ? "cut" : "filled with silence", tensor.elements());
  }
  return {tensor, applied};
}

}  // namespace dunnock::media
