#include "backends/tosa/reference_model.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace dunnock::tosa {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLog = 500;

// Only its owner can read it.
struct TemporaryFolder {
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "dunnock-tosa-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "cannot make " + name);
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

std::string npy_header(const Tensor& tensor) {
  const char* kind = tensor.type == Type::f32       ? "<f"
                     : tensor.type == Type::boolean ? "|b"
                     : tensor.type == Type::i8      ? "|i"
                                                    : "<i";
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind,
                                 size_of(tensor.type), fmt::join(tensor.shape, ", "), tensor.rank() == 1 ? "," : "");
  text.append(63 - (text.size() + 10) % 64, ' ') += '\n';
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(text.size() & 255) + static_cast<char>(text.size() >> 8) +
         text;
}

std::string content_of(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(content).str();
}

std::string names(const char* stem, size_t count, const char* suffix) {
  std::string list;
  for (size_t i = 0; i < count; ++i) list += fmt::format("{}{}{}{}", i > 0 ? "," : "", stem, i, suffix);
  return list;
}

// With no shell. True if it ends with status 0.
bool execute(std::vector<std::string> words, const fs::path& log) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + words[0]);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

void write_file(const fs::path& path, std::string_view head, std::span<const uint8_t> content) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << head).write(reinterpret_cast<const char*>(content.data()), std::ssize(content)).flush())
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

fs::path find_program(const std::string& name) {
  if (name.contains('/')) return access(name.c_str(), X_OK) == 0 ? fs::absolute(name) : fs::path();
  const char* search = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream folders(search != nullptr ? search : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path file = fs::path(folder) / name; file.is_absolute() && access(file.c_str(), X_OK) == 0) return file;
  }
  return {};
}

void run(const fs::path& program, const Executable& executable, const dnk_argument* arguments) {
  const auto& [file, inputs, outputs] = executable;
  const TemporaryFolder folder;
  const auto elements = [&](size_t argument, const Tensor& tensor) {
    return std::span(static_cast<uint8_t*>(arguments[argument].address.buffer),
                     tensor.elements() * size_of(tensor.type));
  };
  write_file(folder.path / "part.tosa", "", file);
  for (size_t i = 0; i < inputs.size(); ++i)
    write_file(folder.path / fmt::format("input{}.npy", i), npy_header(inputs[i]), elements(i, inputs[i]));
  const bool succeeded = execute(
      {program, "--flatbuffer_dir", folder.path, "--output_dir", folder.path, "--tosa_file", "part.tosa", "--ifm_name",
       names("input", inputs.size(), ""), "--ifm_file", names("input", inputs.size(), ".npy"), "--ofm_name",
       names("output", outputs.size(), ""), "--ofm_file", names("output", outputs.size(), ".npy")},
      folder.path / "log");
  if (!succeeded)
    throw std::runtime_error("the reference model failed: " + content_of(folder.path / "log").substr(0, kMaxLog));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string stored = content_of(folder.path / fmt::format("output{}.npy", i));
    const std::span result = elements(inputs.size() + i, outputs[i]);
    const size_t start =
        stored.size() < 10 ? 0 : 10 + static_cast<uint8_t>(stored[8]) + 256 * static_cast<uint8_t>(stored[9]);
    if (start == 0 || stored.size() != start + result.size())
      throw std::runtime_error("the reference model gave a result of another type");
    std::ranges::copy(stored.substr(start), result.begin());
  }
}

}  // namespace dunnock::tosa
