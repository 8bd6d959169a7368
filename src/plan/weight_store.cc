#include "plan/weight_store.h"

#include <sys/mman.h>

#include <mutex>
#include <thread>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/sorting.h"
#include "eval/parts.h"
#include "ops/indexing.h"
#include "plan/shared_weights.h"

namespace dunnock {
namespace {

// Less than this is packed before another thread would be awake.
constexpr int64_t kMinBytesForThreads = 256 << 10;
constexpr int64_t kUsualTemporaries = 512 << 10;
// Stands for the first weight that a job of a family has prepared.
constexpr Digest kAnyWeight = {};

Tensor as_bytes(int64_t bytes, const std::shared_ptr<std::byte>& memory, int64_t offset = 0) {
  return with_own_owner({{DType::u8, {bytes}}, memory.get() + offset, memory});
}

}  // namespace

Tensor WeightStore::prepare(Preparation preparation) {
  TensorType{DType::u8, {preparation.bytes}}.validate();
  HeldWeight& held = recent_.emplace_back(
      HeldWeight{preparation.identity, nullptr, preparation.bytes, preparation.working_bytes, preparation.enlargement});
  // Kernels work out addresses within their weights, which they may not do from null.
  if (is_dry) return {{DType::u8, {held.bytes}}, this};
  std::optional<Tensor> tensor = find_shared(key_of(held.identity));
  if (const auto job = job_numbers_.find(held.identity); job != job_numbers_.end()) tensor = jobs_[job->second].tensor;
  if (!tensor)
    tensor = is_streaming() && held.bytes >= kMinStoredBytes ? stream(preparation) : add_job(std::move(preparation));
  held.data = tensor->data();
  return *tensor;
}

Tensor WeightStore::hold(const ConstantPtr& constant) {
  const TensorType& type = constant->type();
  if (is_dry || (is_streaming() && type.bytes() >= kMinStoredBytes)) {
    const auto copy = [constant](std::byte* out) {
      constant->stream([&](std::string_view part) { out += part.copy(reinterpret_cast<char*>(out), part.size()); });
    };
    const Tensor bytes = prepare({constant->identity().then("plain"), type.bytes(), copy, working_bytes(*constant)});
    return {type, bytes.data(), bytes.owner()};
  }
  Tensor tensor = elements_of(constant);
  recent_.push_back({constant->identity().then("plain"), tensor.data(), type.bytes(), working_bytes(*constant)});
  return tensor;
}

Tensor WeightStore::elements_of(const ConstantPtr& constant) {
  return shared_weight(key_of(constant->identity()), [&] {
    if (!settings_.cache || constant->steps() == 0) return constant->get();
    if (const std::optional<DiskCache::Hit> hit = find_in_cache(constant->identity(), constant->type().bytes())) {
      if (Tensor stored(constant->type()); settings_.cache->read(*hit, stored.bytes())) return stored;
    }
    Tensor computed = constant->get();
    if (!is_dry) settings_.cache->add(constant->identity(), computed.bytes());
    return computed;
  });
}

std::shared_ptr<void> WeightStore::upload(const ConstantPtr& constant, const MemoryKind& kind) {
  if (is_dry) return nullptr;
  std::weak_ptr<void>& known = uploaded_[constant->identity().then(kind.name())];
  if (std::shared_ptr<void> buffer = known.lock()) return buffer;
  const Tensor tensor = constant->get();
  std::shared_ptr<void> buffer = kind.allocate(tensor.type().bytes());
  if (tensor.elements() > 0)
    kind.check(
        kind.table->write(uploading_.idle_queue(kind.driver), {buffer.get()}, tensor.data(), tensor.type().bytes()));
  known = buffer;
  return buffer;
}

std::optional<DiskCache::Hit> WeightStore::find_in_cache(Digest identity, int64_t bytes) const {
  std::optional<DiskCache::Hit> hit = settings_.cache ? settings_.cache->find(identity) : std::nullopt;
  return hit && hit->entry.bytes == bytes ? hit : std::nullopt;
}

// Another job may have prepared the weights already.
bool WeightStore::may_work_ahead() const {
  return settings_.threads > 1 && !is_frugal() && !is_dry && !side_task_ && !find_shared(key_of(kAnyWeight));
}

void WeightStore::check_ahead() {
  const std::shared_ptr<DiskCache::Pack> pack = settings_.cache ? settings_.cache->largest_pack() : nullptr;
  if (!pack || !may_work_ahead()) return;
  pack->map();
  side_task_ = std::make_unique<SideTask>([pack](const std::atomic<bool>& stop) { pack->check_until(stop); });
}

void WeightStore::expect(const Graph& graph) {
  if (!may_work_ahead()) return;
  int64_t bytes = 0;
  for (const Node* node : graph.topological_order()) {
    // A table most likely stays in its file.
    const bool is_weight = node->as<ConstantOp>() && !node->uses().empty() && !node->uses()[0].node->as<Gather>();
    bytes += is_weight ? node->output().type().bytes() : 0;
  }
  // The temporaries of packing are to take the place of pages that are still to come.
  const int64_t early = bytes - kUsualTemporaries;
  if (early <= 0 || !slabs_.expect(bytes, early)) return;
  side_task_ = std::make_unique<SideTask>([this](const std::atomic<bool>& stop) { slabs_.touch_expected(stop); });
}

Tensor WeightStore::add_job(Preparation preparation) {
  const int64_t bytes = preparation.bytes;
  std::optional<DiskCache::Hit> hit = find_in_cache(preparation.identity, bytes);
  Tensor tensor;
  if (!hit || (is_frugal() && bytes < kMinStoredBytes)) {
    tensor = as_bytes(bytes, slabs_.allocate(bytes));
  } else if (DiskCache::Pack& pack = *hit->pack; is_frugal()) {
    tensor = as_bytes(bytes, pack.file->map(hit->entry.offset, bytes));
  } else {
    pack.map();
    tensor = as_bytes(bytes, pack.pages, hit->entry.offset);
  }
  job_numbers_[preparation.identity] = jobs_.size();
  jobs_.push_back({std::move(preparation), tensor, std::move(hit)});
  // What this one reads of the last large weight must not stay.
  if (is_streaming()) {
    finish();
    if (last_streamed_.data() != nullptr) page_out(last_streamed_.bytes());
  }
  return tensor;
}

Tensor WeightStore::stream(const Preparation& preparation) {
  const int64_t bytes = preparation.bytes;
  Tensor tensor;
  if (const std::optional<DiskCache::Hit> hit = find_in_cache(preparation.identity, bytes)) {
    Job check = {{.fill = [](std::byte*) {}}, as_bytes(bytes, hit->pack->file->map(hit->entry.offset, bytes)), hit};
    run(check);
    if (check.is_damaged) settings_.cache->discard(*hit->pack);
    if (!check.is_damaged) tensor = check.tensor;
  }
  if (tensor.data() == nullptr && !swap_offsets_.contains(preparation.identity)) {
    const int64_t offset = swap_->extend(bytes);
    Job job = {preparation, as_bytes(bytes, SlabAllocator().allocate(bytes))};
    run_all({&job});
    swap_->write(offset, job.tensor.bytes());
    swap_offsets_[preparation.identity] = offset;
    if (settings_.cache) settings_.cache->add(preparation.identity, job.tensor.bytes());
  }
  if (tensor.data() == nullptr) tensor = as_bytes(bytes, swap_->map(swap_offsets_[preparation.identity], bytes));
  page_out(tensor.bytes());
  if (last_streamed_.data() != nullptr) page_out(last_streamed_.bytes());
  share(key_of(preparation.identity), tensor);
  return last_streamed_ = tensor;
}

// A damaged entry of the cache is filled where it lies, since its address is known by now. The pages become private.
void WeightStore::run(Job& job) const {
  const std::span<std::byte> bytes = job.tensor.bytes();
  if (job.hit) {
    if (job.hit->is_checked()) return;
    if (std::ssize(bytes) >= kMinStoredBytes) page_in(bytes);
    if (is_frugal() && std::ssize(bytes) < kMinStoredBytes ? job.hit->read(bytes) : job.hit->matches(bytes)) return;
    job.is_damaged = true;
    const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % page_bytes();
    require(mprotect(bytes.data() - before, bytes.size() + before, PROT_READ | PROT_WRITE) == 0, "out of memory");
    std::ranges::fill(bytes, std::byte{0});
  }
  if (!job.hit) slabs_.populate(bytes);
  job.preparation.fill(bytes.data());
}

// The largest go first. Their temporaries then take the place of the weights that are still to come, and a job waits
// where it would take much more than that.
void WeightStore::run_all(std::vector<Job*> jobs) const {
  sort_falling(jobs, [](const Job* job) { return job->preparation.bytes; });
  int64_t room = 0;
  for (const Job* job : jobs) room += job->preparation.bytes;
  const int threads = room < kMinBytesForThreads || is_frugal() ? 1 : settings_.threads;
  room += room / 16 + (1 << 20);
  std::mutex mutex;
  size_t next = 0;
  int running = 0;
  std::exception_ptr failure;
  Team(threads).run(threads, [&](int) {
    const RunFloatMode mode;
    const TemporaryMemory temporaries(!is_frugal());
    for (std::unique_lock lock(mutex); next < jobs.size() && !failure;) {
      Job& job = *jobs[next];
      const int64_t working = job.hit ? 0 : job.preparation.working_bytes;
      const bool waits = running > 0 && job.preparation.bytes + working > room;
      if (!waits)
        std::tie(next, running, room) = std::tuple(next + 1, running + 1, room - job.preparation.bytes - working);
      lock.unlock();
      std::exception_ptr thrown;
      try {
        waits ? std::this_thread::yield() : run(job);
      } catch (...) {
        thrown = std::current_exception();
      }
      while (!lock.try_lock()) continue;
      if (thrown) failure = thrown;
      if (!waits) std::tie(running, room) = std::pair(running - 1, room + working);
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void WeightStore::finish() {
  side_task_.reset();
  slabs_.give_back_unused();
  std::vector<Job> jobs = std::exchange(jobs_, {});
  job_numbers_.clear();
  if (jobs.empty()) return;
  if (!is_streaming()) slabs_.start_writing();
  std::vector<Job*> rounds[2];
  for (Job& job : jobs) rounds[job.preparation.reads_others ? 1 : 0].push_back(&job);
  for (std::vector<Job*>& round : rounds) run_all(std::move(round));
  if (!is_streaming()) slabs_.end_writing();
  for (const Job& job : jobs) {
    if (job.is_damaged) settings_.cache->discard(*job.hit->pack);
  }
  share(key_of(kAnyWeight), jobs[0].tensor);
  for (const Job& job : jobs) {
    const Digest identity = job.preparation.identity;
    share(key_of(identity), job.tensor);
    if (settings_.cache && !settings_.cache->find(identity)) settings_.cache->add(identity, job.tensor.bytes());
  }
}

void WeightStore::abandon() {
  side_task_.reset();
  start_new_slab();
  jobs_.clear();
  job_numbers_.clear();
  recent_.clear();
}

void WeightStore::publish() {
  last_streamed_ = {};
  std::erase_if(uploaded_, [](const auto& entry) { return entry.second.expired(); });
  notes.flush();
  if (settings_.cache) settings_.cache->publish();
}

std::shared_ptr<File> WeightStore::new_swap_file() const {
  std::shared_ptr<File> file = File::nameless(settings_.swap_folder);
  require(
      !file->is_in_memory(),
      "the memory budget needs swap space, but {} is on tmpfs, which is memory; set swap_dir to a folder on storage",
      settings_.swap_folder.string());
  return file;
}

void WeightStore::start_streaming() {
  if (!swap_) swap_ = new_swap_file();
}

void WeightStore::start_new_slab() {
  slabs_ = {};
}

}  // namespace dunnock
