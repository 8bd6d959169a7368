// Parallel work on the process's one pool of threads.
#pragma once

#include <atomic>
#include <functional>

namespace dunnock {

class ThreadPool;

// The threads of one run. If another run holds the pool, the caller's thread does all tasks itself. A team that
// is made between the tasks of another, as when a run has to plan, borrows its threads.
class Team {
 public:
  static constexpr int kMaxThreads = 256;

  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return size_; }

  // Calls work(task) for each task in [0, tasks), and returns when all are done. `tasks` is at most the team's
  // size. Task 0 runs on this thread, and task i prefers worker i, whose cache it has filled before. `work` must not
  // throw, and tasks must not wait for each other.
  template <class Work>
  void run(int tasks, const Work& work) {
    if (tasks > 1 && pool_ != nullptr) {
      dispatch(tasks, &work, [](const void* erased, int task) { (*static_cast<const Work*>(erased))(task); });
      return;
    }
    for (int task = 0; task < tasks; ++task) work(task);
  }

 private:
  friend class SideTask;

  void dispatch(int tasks, const void* work, void (*call)(const void*, int));

  ThreadPool* pool_ = nullptr;
  int size_ = 1;
  bool releases_ = false;
};

// Work that another thread does while this lives, if the pool is free. It must not throw, and should return soon
// after its flag is set.
class SideTask {
 public:
  explicit SideTask(std::function<void(const std::atomic<bool>&)> work);
  SideTask(const SideTask&) = delete;
  SideTask& operator=(const SideTask&) = delete;
  ~SideTask();

 private:
  Team team_{2};
  std::function<void(const std::atomic<bool>&)> work_;
  std::atomic<bool> should_stop_ = false;
};

}  // namespace dunnock
