// libFuzzer targets for the parsers that we wrote. DUNNOCK_FUZZ_TARGET chooses "onnx", "tflite", "input" or "language".
// Any outcome is fine except a crash, a sanitizer's report, a hang, or an exception that is not a dunnock::Error.
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "core/check.h"
#include "dunnock/dunnock.hpp"
#include "formats/safetensors.h"
#include "media/idx.h"
#include "media/image.h"
#include "media/labels.h"
#include "media/table.h"
#include "text/chat.h"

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
    std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, 2);
    const Tensor& tensor = inputs.emplace_back(Tensor::zeros({info.dtype, shape}));
    std::ranges::copy(bytes.last(std::min<size_t>({bytes.size(), tensor.bytes().size(), bytes.size() % 17})),
                      tensor.data());
  }
  const Watchdog watchdog(session);
  session.run(inputs);
}

void try_safetensors(std::string_view bytes) {
  const Safetensors file = Safetensors::parse(FileBytes::copy_of(std::as_bytes(std::span(bytes))));
  for (const auto& [name, tensor] : file.tensors) Tensor::copy_of(tensor->type(), tensor->get().bytes());
}

void try_table(std::string_view characters) {
  media::TableReader reader(characters);
  for (std::vector<std::string> cells; reader.next(cells);) {
    for (const std::string& cell : cells) media::parse_number(cell, cell.size() % 2 == 0 ? '.' : ',');
  }
}

// A file with these bytes, until the next call.
std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  return text("/proc/self/fd/{}", file);
}

// A GGUF file, a tokenizer.json, or a config.json and its safetensors file with a zero byte between.
void try_language_model(std::string_view bytes) {
  const std::string prompt = text("It's 12  caf\u00e9s\n<|im_end|>{}",
                                  bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), bytes.size() % 13)));
  const size_t cut = bytes.find('\0');
  if (cut == std::string_view::npos) {
    TokenIds ids;
    return Tokenizer::Parts::of_json(bytes).encode(prompt, true, ids);
  }
  static const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / text("dunnock-fuzz-{}", getpid());
  const bool is_gguf = bytes.starts_with("GGUF");
  if (!is_gguf) {
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "config.json") << bytes.substr(0, cut);
    std::ofstream(folder / "model.safetensors") << bytes.substr(cut + 1);
  }
  const Generator generator(is_gguf ? std::filesystem::path(as_file(bytes)) : folder,
                            {.threads = 1, .quantize = bytes.size() % 2 == 0 ? "" : "q4_0"});
  generator.generate_ids({0, 1, 0}, {.max_tokens = 2, .temperature = 1, .top_p = 0.9, .seed = 0});
  generator.generate(prompt, {.max_tokens = 2});
  generator.chat({{"user", prompt}}, {.max_tokens = 1}).next();
}

void try_input_file(std::string_view bytes) {
  if (bytes.find('{') == 8) return try_safetensors(bytes);
  if (media::is_jpeg(bytes)) return void(media::decode_jpeg(bytes));
  if (media::is_png(bytes)) return void(media::decode_png(bytes));
  const std::string path = as_file(bytes);
  if (bytes.starts_with("\x93")) return void(load_npy(path));
  if (bytes.starts_with("\x08")) return void(load_onnx_tensor(path));
  if (bytes.starts_with('\0') || bytes.starts_with("\x1f")) return void(media::load_idx(path));
  !bytes.contains(',') ? void(media::load_labels(path)) : try_table(bytes);
}

}  // namespace
}  // namespace dunnock

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("DUNNOCK_FUZZ_TARGET");
  try {
    if (target != nullptr && std::string_view(target) == "input") {
      dunnock::try_input_file({reinterpret_cast<const char*>(data), size});
    } else if (target != nullptr && std::string_view(target) == "language") {
      dunnock::try_language_model({reinterpret_cast<const char*>(data), size});
    } else {
      dunnock::try_model(std::as_bytes(std::span(data, size)));
    }
  } catch (const dunnock::Error&) {
    return 0;
  }
  return 0;
}
