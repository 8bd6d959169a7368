#include "core/file_bytes.h"

#include <sys/stat.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "core/file.h"
#include "core/integer.h"
#include "core/memory.h"

namespace dunnock {
namespace {

using Clock = std::chrono::system_clock;

// A touch may map all of a file's huge page.
constexpr int64_t kMostMappedAtOnce = 2 << 20;
// Further files are read through their mappings, so that the process keeps its descriptors.
constexpr int kMaxOpenFiles = 32;

std::atomic<int> open_files = 0;
constinit std::atomic<Clock::time_point> clocks_have_ticked;  // NOLINT(bugprone-throwing-static-initialization)

struct Mapped {
  explicit Mapped(std::shared_ptr<File> open) : pages(open->map(0, open->size())), file(std::move(open)) {
    if (open_files++ >= kMaxOpenFiles) close();
  }
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped() { close(); }

  void close() {
    if (file) --open_files;
    file.reset();
  }

  std::shared_ptr<std::byte> pages;
  std::shared_ptr<File> file;
};

void note_change(const timespec& time) {
  using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
  const Clock::time_point changed = Clock::from_time_t(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  const Clock::time_point ticked = changed + (time.tv_nsec == 0 ? 2000ms : 11ms);
  if (changed <= Clock::now() && ticked > clocks_have_ticked.load()) clocks_have_ticked = ticked;
}

}  // namespace

FileBytes FileBytes::map(const std::filesystem::path& path) {
  std::shared_ptr<File> open = File::open(path);
  struct stat s{};
  if (fstat(open->descriptor(), &s) != 0 || s.st_size == 0) return {};
  note_change(s.st_ctim);
  const auto mapped = std::make_shared<Mapped>(std::move(open));
  FileBytes file;
  file.owner_ = mapped;
  file.view_ = {reinterpret_cast<const char*>(mapped->pages.get()), static_cast<size_t>(s.st_size)};
  file.file_ = mapped->file.get();
  file.identity_ = Digest{}.then(s.st_ino, s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec, s.st_ctim.tv_sec,
                                 s.st_ctim.tv_nsec, std::filesystem::absolute(path).lexically_normal().native());
  file.mapped_ = true;
  return file;
}

FileBytes FileBytes::copy_of(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> memory = allocate_resident(std::ssize(bytes));
  std::copy(bytes.begin(), bytes.end(), memory.get());
  FileBytes file;
  file.owner_ = memory;
  file.view_ = {reinterpret_cast<const char*>(memory.get()), bytes.size()};
  file.identity_ = Digest{}.then(file.view_);
  return file;
}

void FileBytes::wait_for_clocks() {
  std::this_thread::sleep_until(clocks_have_ticked.load());
}

void FileBytes::read(std::string_view part, std::byte* out) const {
  if (file_ != nullptr) return file_->read(part.data() - view_.data(), {out, part.size()});
  for (size_t done = 0; done < part.size(); done += kMostMappedAtOnce) {
    const std::string_view piece = part.substr(done, kMostMappedAtOnce);
    std::memcpy(out + done, piece.data(), piece.size());
    release(piece);
  }
}

void FileBytes::release(std::string_view part) const {
  if (!mapped_ || part.empty()) return;
  const int64_t begin = std::max<int64_t>(part.data() - view_.data() - kMostMappedAtOnce, 0);
  page_out(std::as_bytes(std::span(view_.substr(begin, part.end() - view_.begin() - begin + kMostMappedAtOnce))));
}

void FileTrail::reach(const void* place) {
  const auto* here = static_cast<const char*>(place);
  distance_ += std::abs(here - last_);
  last_ = here;
  if (distance_ < kMostMappedAtOnce) return;
  file_.release(file_.view());
  distance_ = 0;
}

}  // namespace dunnock
