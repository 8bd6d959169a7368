#include "plan/disk_cache.h"

#include <algorithm>

#include "core/check.h"
#include "core/file_bytes.h"
#include "core/integer.h"
#include "core/machine.h"
#include "core/memory.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

// New shapes and options add packs, and the oldest give way.
constexpr size_t kMaxPacks = 16;
constexpr int64_t kMaxEntries = 1 << 22;

struct Footer {
  Digest checksum;  // Of the index.
  int64_t entries;
};

std::string hex(Digest digest) {
  return text("{:016x}", digest.low);
}

std::vector<fs::path> packs_named(const fs::path& folder, const std::string& start) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    if (next->path().filename().native().starts_with(start) && next->path().extension() == ".pack")
      paths.push_back(next->path());
  }
  return paths;
}

}  // namespace

void DiskCache::Pack::map() {
  if (!pages) pages = file->map(0, file->size());
}

void DiskCache::Pack::check_until(const std::atomic<bool>& stop) {
  for (const Entry& entry : index) {
    const std::span<const std::byte> content(pages.get() + entry.offset, entry.bytes);
    if (stop || (entry.bytes >= kAlignedBytes && advise(content, kPopulateRead) != 0)) return;
    if (Digest{}.then(content) != entry.checksum) return;
    checked_bytes = entry.offset + entry.bytes;
  }
}

bool DiskCache::Hit::read(std::span<std::byte> content) const {
  pack->file->read(entry.offset, content);
  return matches(content);
}

DiskCache::DiskCache(fs::path folder, Digest subject, Digest version)
    : folder_(std::move(folder)),
      subject_(hex(subject) + "-"),
      version_(subject_ + hex(version.then(build_identity())) + "-") {
  FileBytes::wait_for_clocks();
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  for (const fs::path& path : packs_named(folder_, version_)) {
    try {
      read_index(path);
    } catch (const Error&) {
      fs::remove(path, ignored);
    }
  }
}

void DiskCache::read_index(const fs::path& path) {
  const auto pack = std::make_shared<Pack>(Pack{path, File::open(path)});
  int64_t end = pack->file->size();
  const auto read_back = [&](auto items) {
    end -= static_cast<int64_t>(items.size_bytes());
    pack->file->read(end, std::as_writable_bytes(items));
  };
  Footer footer{};
  read_back(std::span(&footer, 1));
  require(footer.entries >= 0 && footer.entries <= std::min<int64_t>(end / sizeof(Entry), kMaxEntries),
          "a damaged footer");
  std::vector<Entry>& index = pack->index;
  index.resize(footer.entries);
  read_back(std::span(index));
  require(Digest{}.then(index, end, version_) == footer.checksum, "a damaged index");
  hits_.reserve(hits_.size() + index.size());
  for (const Entry& entry : index) hits_.emplace(entry.identity, Hit{pack, entry});
  if (const std::shared_ptr<Pack> other = largest_.lock(); !other || other->file->size() < end) largest_ = pack;
}

std::optional<DiskCache::Hit> DiskCache::find(Digest identity) const {
  const auto found = hits_.find(identity);
  return found != hits_.end() ? std::optional(found->second) : std::nullopt;
}

bool DiskCache::read(const Hit& hit, std::span<std::byte> content) {
  if (hit.read(content)) return true;
  discard(*hit.pack);
  return false;
}

void DiskCache::discard(const Pack& pack) {
  std::error_code ignored;
  fs::remove(pack.path, ignored);
  std::erase_if(hits_, [&](const auto& hit) { return hit.second.pack.get() == &pack; });
}

void DiskCache::add(Digest identity, std::span<const std::byte> content) {
  if (!can_write_) return;
  try {
    if (!draft_) draft_ = File::nameless(folder_);
    const int64_t end = added_.empty() ? 0 : added_.back().offset + added_.back().bytes;
    const int64_t offset = round_up(end, std::ssize(content) >= kAlignedBytes ? page_bytes() : kCacheLine);
    draft_->write(offset, content);
    added_.push_back({identity, Digest{}.then(content), offset, std::ssize(content)});
  } catch (const Error&) {
    can_write_ = false;
    draft_.reset();
    added_.clear();
  }
}

void DiskCache::publish() {
  if (const std::shared_ptr<Pack> pack = largest_.lock(); pack && pack->pages.use_count() == 1) pack->pages.reset();
  if (!draft_) return;
  const int64_t end = added_.back().offset + added_.back().bytes;
  const Footer footer = {Digest{}.then(added_, end, version_), std::ssize(added_)};
  const fs::path path = folder_ / (version_ + hex(footer.checksum) + ".pack");
  try {
    draft_->write(end, std::as_bytes(std::span(added_)));
    draft_->write(draft_->size(), std::as_bytes(std::span(&footer, 1)));
    remove_old_packs();
    // Of two writers with the same content, the second finds the name taken.
    draft_->link_as(path);
    read_index(path);
  } catch (const Error&) {
    can_write_ = false;
  }
  draft_.reset();
  added_.clear();
}

void DiskCache::remove_old_packs() const {
  std::error_code ignored;
  const std::shared_ptr<Pack> largest = largest_.lock();
  std::vector<std::pair<fs::file_time_type, fs::path>> current;
  for (const fs::path& path : packs_named(folder_, subject_)) {
    if (largest && path == largest->path) continue;  // It holds the weights.
    if (path.filename().native().starts_with(version_)) {
      current.emplace_back(fs::last_write_time(path, ignored), path);
    } else {
      fs::remove(path, ignored);
    }
  }
  std::ranges::sort(current, std::greater());
  for (size_t i = kMaxPacks - 2; i < current.size(); ++i) fs::remove(current[i].second, ignored);
}

}  // namespace dunnock
