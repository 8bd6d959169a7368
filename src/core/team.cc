#include "core/team.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "core/float_mode.h"

namespace dunnock {
namespace {

// How long an idle worker spins before it sleeps. Waking one costs tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{800};
// Spins between looks at the clock, and between offers of the core to a thread that shares it.
constexpr int kSpinsPerCheck = 1024;

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Linux may queue a new thread behind its maker, for milliseconds, although another core is idle.
void move_to_another_core(pthread_t thread) {
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(thread, sizeof(others), &others) == 0)
    pthread_setaffinity_np(thread, sizeof(allowed), &allowed);
}

// A thread and its mailbox. Whoever moves `state_` away from `posted` does the task, so the caller can take it back
// from a worker that is asleep or has lost its core.
class alignas(128) Worker {
 public:
  explicit Worker(int task) : task_(task) {
    std::thread thread([this] { serve(); });
    move_to_another_core(thread.native_handle());
    thread.detach();
  }

  void post(const void* work, void (*call)(const void*, int)) {
    work_ = work;
    call_ = call;
    state_.store(State::posted, std::memory_order_release);
    wake();
  }

  // Racing with a worker that is falling asleep is harmless: finish() then does its task.
  void wake() {
    if (!asleep_.load(std::memory_order_relaxed)) return;
    asleep_.store(false);
    asleep_.notify_one();
  }

  void finish() {
    if (try_task()) return;
    for (int spins = 1; state_.load(std::memory_order_acquire) != State::idle; ++spins) {
      pause();
      if (spins % (16 * kSpinsPerCheck) == 0) std::this_thread::yield();
    }
  }

 private:
  enum class State : uint8_t { idle, posted, taken };

  bool try_task() {
    State expected = State::posted;
    if (state_.load(std::memory_order_relaxed) != expected) return false;
    if (!state_.compare_exchange_strong(expected, State::taken, std::memory_order_acquire)) return false;
    call_(work_, task_);
    state_.store(State::idle, std::memory_order_release);
    return true;
  }

  [[noreturn]] void serve() {
    const RunFloatMode mode;
    while (true) {
      spin_while_busy();
      asleep_.store(true);
      asleep_.wait(true);
    }
  }

  void spin_while_busy() {
    auto last_work = std::chrono::steady_clock::now();
    while (true) {
      bool worked = false;
      for (int spin = 0; spin < kSpinsPerCheck; ++spin) {
        worked |= try_task();
        pause();
      }
      const auto now = std::chrono::steady_clock::now();
      if (worked) {
        last_work = now;
      } else if (now - last_work > kSpinTime) {
        return;
      } else {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<State> state_{State::idle};
  const void* work_ = nullptr;
  void (*call_)(const void*, int) = nullptr;
  int task_;
  alignas(128) std::atomic<int> asleep_{0};
};

}  // namespace

class ThreadPool {
 public:
  // Never destroyed, since its threads outlive main(). A forked child has no threads, so it starts a new pool.
  static ThreadPool& instance() {
    static ThreadPool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  std::atomic<std::thread::id> holder;
  // These two are the holder's.
  bool is_working = false;
  std::vector<std::unique_ptr<Worker>> workers;
};

Team::Team(int threads) {
  if (threads <= 1) return;
  ThreadPool& pool = ThreadPool::instance();
  std::thread::id holder;
  const std::thread::id self = std::this_thread::get_id();
  releases_ = pool.holder.compare_exchange_strong(holder, self, std::memory_order_acquire);
  if (!releases_ && (holder != self || pool.is_working)) return;
  try {
    while (std::ssize(pool.workers) < threads - 1) {
      pool.workers.push_back(std::make_unique<Worker>(static_cast<int>(pool.workers.size()) + 1));
    }
  } catch (...) {
    if (releases_) pool.holder.store({}, std::memory_order_release);
    throw;
  }
  pool_ = &pool;
  size_ = threads;
  for (int i = 0; i < threads - 1; ++i) pool.workers[i]->wake();
}

Team::~Team() {
  if (releases_) pool_->holder.store({}, std::memory_order_release);
}

void Team::dispatch(int tasks, const void* work, void (*call)(const void*, int)) {
  pool_->is_working = true;
  for (int i = 0; i < tasks - 1; ++i) pool_->workers[i]->post(work, call);
  call(work, 0);
  for (int i = 0; i < tasks - 1; ++i) pool_->workers[i]->finish();
  pool_->is_working = false;
}

SideTask::SideTask(std::function<void(const std::atomic<bool>&)> work) : work_(std::move(work)) {
  if (team_.pool_ == nullptr) return;
  team_.pool_->is_working = true;
  team_.pool_->workers[0]->post(this, [](const void* self, int) {
    const auto& task = *static_cast<const SideTask*>(self);
    task.work_(task.should_stop_);
  });
}

SideTask::~SideTask() {
  should_stop_ = true;
  if (team_.pool_ == nullptr) return;
  team_.pool_->workers[0]->finish();
  team_.pool_->is_working = false;
}

}  // namespace dunnock
