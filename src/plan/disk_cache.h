// Keeps prepared weights and the results of planning in a folder, for later processes to map.
//
// Each compilation that makes something new adds one pack: the entries, their index, and a footer. A pack gets its name
// once it is whole, and never changes. Every entry is checked when it is used, and one that is damaged is made again.
#pragma once

#include <atomic>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/digest.h"
#include "core/file.h"

namespace dunnock {

class DiskCache {
 public:
  struct Entry {
    Digest identity;
    Digest checksum;
    int64_t offset;
    int64_t bytes;
  };
  struct Pack {
    void map();
    // Checks the mapped entries in turn, and moves `checked_bytes` past those that are whole.
    void check_until(const std::atomic<bool>& stop);

    std::filesystem::path path;
    std::shared_ptr<File> file;
    std::vector<Entry> index = {};
    std::shared_ptr<std::byte> pages = nullptr;  // All of it, once it is mapped.
    int64_t checked_bytes = 0;
  };
  struct Hit {
    bool matches(std::span<const std::byte> content) const { return Digest{}.then(content) == entry.checksum; }
    // False if it is damaged.
    bool read(std::span<std::byte> content) const;
    bool is_checked() const { return entry.offset < pack->checked_bytes; }

    std::shared_ptr<Pack> pack;
    Entry entry;
  };

  // Entries from this size on start on a page.
  static constexpr int64_t kAlignedBytes = 64 << 10;

  // `subject` stands for the model's path and the processor. Its packs from another `version` of the model, or from
  // another build, make way for new ones.
  DiskCache(std::filesystem::path folder, Digest subject, Digest version);

  std::optional<Hit> find(Digest identity) const;
  // Null if there is none.
  std::shared_ptr<Pack> largest_pack() const { return largest_.lock(); }
  // False if the entry is damaged, and its pack is then discarded.
  bool read(const Hit& hit, std::span<std::byte> content);
  // Forgets and deletes a damaged pack.
  void discard(const Pack& pack);
  void add(Digest identity, std::span<const std::byte> content);
  // Makes a pack of what was added, and unmaps one that was checked in vain.
  void publish();

 private:
  void read_index(const std::filesystem::path& path);
  void remove_old_packs() const;

  std::filesystem::path folder_;
  std::string subject_;  // These two begin the names of packs.
  std::string version_;
  std::unordered_map<Digest, Hit, Digest::Hash> hits_;
  std::weak_ptr<Pack> largest_;
  bool can_write_ = true;
  std::shared_ptr<File> draft_;
  std::vector<Entry> added_;
};

}  // namespace dunnock
