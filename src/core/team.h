// Parallel work on the process's one pool of threads.
#pragma once

namespace dunnock {

class ThreadPool;

// The threads of one run. If another run holds the pool, the caller's thread does all tasks itself.
class Team {
 public:
  static constexpr int kMaxThreads = 256;

  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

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
  void dispatch(int tasks, const void* work, void (*call)(const void*, int));

  ThreadPool* pool_ = nullptr;
};

}  // namespace dunnock
