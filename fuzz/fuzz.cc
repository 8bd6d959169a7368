// libFuzzer targets for the parsers that we wrote. DUNNOCK_FUZZ_TARGET chooses "onnx", "tflite" or "input".
// Any outcome is fine except a crash, a sanitizer's report, a hang, or an exception that is not a dunnock::Error.
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>

#include "core/check.h"
#include "dunnock/dunnock.hpp"
#include "media/image.h"
#include "media/labels.h"

namespace dunnock {
namespace {

// Cancels a run that goes on for too long, since a model may loop for ever. libFuzzer uses the real-time timer.
class Watchdog {
 public:
  explicit Watchdog(const Session& session) {
    watched = &session;
    std::signal(SIGVTALRM, [](int) { watched->cancel(); });
    set_timer(20'000);
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { set_timer(0); }

 private:
  static void set_timer(int microseconds) {
    const itimerval timer = {{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  }

  static inline const Session* watched = nullptr;
};

// Opens, plans and runs a model. Its inputs take their bytes from the end of the file.
void try_model(std::span<const std::byte> bytes) {
  const Session session(Model::from_bytes(bytes), {.threads = 1});
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : session.inputs()) {
    Shape shape = info.shape;
    std::ranges::replace_if(
        shape, [](int64_t size) { return size < 0; }, 2);
    const Tensor& tensor = inputs.emplace_back(Tensor::zeros({info.dtype, shape}));
    std::ranges::copy(bytes.last(std::min<size_t>({bytes.size(), tensor.bytes().size(), bytes.size() % 17})),
                      tensor.data());
  }
  const Watchdog watchdog(session);
  session.run(inputs);
}

void try_input_file(std::string_view bytes) {
  if (media::is_jpeg(bytes)) return void(media::decode_jpeg(bytes));
  if (media::is_png(bytes)) return void(media::decode_png(bytes));
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  const std::string path = text("/proc/self/fd/{}", file);
  if (bytes.starts_with("\x93")) return void(load_npy(path));
  bytes.starts_with("\x08") ? void(load_onnx_tensor(path)) : void(media::load_labels(path));
}

}  // namespace
}  // namespace dunnock

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("DUNNOCK_FUZZ_TARGET");
  try {
    if (target != nullptr && std::string_view(target) == "input") {
      dunnock::try_input_file({reinterpret_cast<const char*>(data), size});
    } else {
      dunnock::try_model(std::as_bytes(std::span(data, size)));
    }
  } catch (const dunnock::Error&) {
    return 0;
  }
  return 0;
}
