// Gives a job's weights their memory, and fills it: from another plan, from the disk cache, or by packing them.
#pragma once

#include <functional>
#include <utility>

#include "core/memory.h"
#include "core/team.h"
#include "graph/constant.h"
#include "plan/device.h"
#include "plan/disk_cache.h"
#include "plan/kernel.h"
#include "plan/plan_notes.h"
#include "plan/weight_cache.h"

namespace dunnock {

// Smaller weights and tensors are not worth a trip to storage.
constexpr int64_t kMinStoredBytes = DiskCache::kAlignedBytes;

struct Preparation {
  Digest identity;
  int64_t bytes;
  // Writes over zeros. It is called on any thread, at the latest by WeightStore::finish().
  std::function<void(std::byte*)> fill;
  int64_t working_bytes = 0;  // What `fill` allocates at most.
  int64_t enlargement = 0;    // See HeldWeight.
  bool reads_others = false;  // `fill` reads weights that were asked for before it.
};

class WeightStore {
 public:
  struct Settings {
    int threads = 1;
    bool is_frugal = false;  // One weight is prepared at a time, and nothing is mapped that was not asked for.
    Digest family = Digest::unique();  // See ModelSource.
    std::filesystem::path swap_folder = "/var/tmp";
    std::shared_ptr<DiskCache> cache = nullptr;
  };

  WeightStore() = default;
  explicit WeightStore(Settings settings)
      : notes(settings.cache, settings.is_frugal),
        on_demand(settings.is_frugal ? std::make_shared<WeightCache>() : nullptr),
        settings_(std::move(settings)) {}

  // These two list what they give for take_recent(). In a dry run, the tensors hold nothing that may be read.
  Tensor prepare(Preparation preparation);
  Tensor hold(const ConstantPtr& constant);
  // The elements, at once and in a dry run too. The cache keeps those that take computing.
  Tensor elements_of(const ConstantPtr& constant);
  // The constant in a backend's own memory, which plans share. Null in a dry run.
  std::shared_ptr<void> upload(const ConstantPtr& constant, const MemoryKind& kind);
  std::vector<HeldWeight> take_recent() { return std::exchange(recent_, {}); }
  // These two keep another thread busy until finish() or abandon(). It checks the entries of the cache, or else gets
  // pages for the first weights of a graph that has just been lowered.
  void check_ahead();
  void expect(const Graph& graph);
  // Fills all that prepare() has given.
  void finish();
  // Drops what is not filled yet.
  void abandon();
  // Ends a compilation, so that the cache gets what was new in it.
  void publish();

  // From now on each large weight is a mapping of its own, which a run may page in and out.
  void start_streaming();
  bool is_streaming() const { return swap_ != nullptr; }
  bool is_frugal() const { return settings_.is_frugal; }
  const std::shared_ptr<File>& swap_file() const { return swap_; }
  // Throws if the folder is in memory.
  std::shared_ptr<File> new_swap_file() const;
  // The next weights share no pages with those so far, which can then be freed.
  void start_new_slab();

  bool is_dry = false;
  PlanNotes notes;
  // Null unless it is frugal.
  std::shared_ptr<WeightCache> on_demand;

 private:
  struct Job {
    Preparation preparation;
    Tensor tensor;
    std::optional<DiskCache::Hit> hit;
    bool is_damaged = false;
  };

  Digest key_of(Digest identity) const { return identity.then(settings_.family, is_streaming() ? private_ : Digest()); }
  std::optional<DiskCache::Hit> find_in_cache(Digest identity, int64_t bytes) const;
  bool may_work_ahead() const;
  Tensor add_job(Preparation preparation);
  Tensor stream(const Preparation& preparation);
  void run(Job& job) const;
  void run_all(std::vector<Job*> jobs) const;

  Settings settings_;
  Digest private_ = Digest::unique();
  SlabAllocator slabs_;
  std::vector<HeldWeight> recent_;
  std::vector<Job> jobs_;
  std::unordered_map<Digest, size_t, Digest::Hash> job_numbers_;
  std::shared_ptr<File> swap_;
  std::unordered_map<Digest, int64_t, Digest::Hash> swap_offsets_;
  Tensor last_streamed_;
  DeviceLane uploading_;
  std::unordered_map<Digest, std::weak_ptr<void>, Digest::Hash> uploaded_;
  std::unique_ptr<SideTask> side_task_;
};

}  // namespace dunnock
