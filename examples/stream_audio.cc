// Streams sound through a model with state, such as Silero VAD, and prints its score for each frame.
// Usage: stream_audio MODEL STATE_INPUT STATE_OUTPUT < SOUND
// The sound is raw: one channel of 16 bits at 16 kHz, as `arecord -t raw -f S16_LE -r 16000` gives it.
#include <dunnock/session.h>
#include <algorithm>
#include <array>
#include <cstdio>

namespace {

constexpr int64_t kRate = 16000;
constexpr int64_t kFrame = 512;
constexpr int64_t kOverlap = 64;  // Silero wants so much of the last frame in front of each.

void stream(const char* path, const std::string& state_input, const std::string& state_output) {
  const dunnock::Model model = dunnock::Model::load(path);
  dunnock::Session session(model, {.threads = 1, .state = {{state_input, state_output}}});
  // The state starts as zeros, for a batch of one.
  dunnock::Shape shape = std::ranges::find(model.inputs(), state_input, &dunnock::TensorInfo::name)->shape;
  std::ranges::replace(shape, -1, 1);
  session.set_state(state_input, dunnock::Tensor::zeros({dunnock::DType::f32, shape}));

  // The tensors share this memory. An input of whole numbers is the sample rate.
  std::array<float, kOverlap + kFrame> frame{};
  std::vector<dunnock::Tensor> inputs;
  for (const dunnock::TensorInfo& input : session.inputs())
    inputs.push_back(input.dtype == dunnock::DType::i64
                         ? dunnock::Tensor({input.dtype, {}}, &kRate)
                         : dunnock::Tensor({input.dtype, {1, kOverlap + kFrame}}, frame.data()));

  std::array<int16_t, kFrame> samples{};
  for (int64_t done = 0; std::fread(samples.data(), sizeof(samples), 1, stdin) == 1; done += kFrame) {
    std::copy_n(frame.end() - kOverlap, kOverlap, frame.begin());
    std::ranges::transform(samples, frame.begin() + kOverlap,
                           [](int16_t sample) { return static_cast<float>(sample) / 32768; });
    std::printf("%.3f s: %.4f\n", static_cast<double>(done) / kRate, session.run(inputs)[0].values<float>()[0]);
  }
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 4) throw std::invalid_argument("usage: stream_audio MODEL STATE_INPUT STATE_OUTPUT < SOUND");
    stream(words[1], words[2], words[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
