#include "plan/lifetimes.h"

namespace dunnock {

Digest Workload::identity() const {
  Digest digest = Digest{}.then(bytes, writers);
  for (const Task& t : tasks)
    digest =
        digest.then(t.reads, t.writes, t.overwritable, t.scratch_bytes, t.seconds, t.is_repeatable, t.expires_with);
  return digest;
}

Lifetimes::Lifetimes(const Workload& workload, const Order& order) : last_copies(workload.bytes.size(), -1) {
  copies.reserve(workload.bytes.size() + order.size());
  accesses.reserve(3 * order.size());
  blocks.reserve(2 * order.size());
  std::vector<std::pair<int, int>> takeovers;  // A copy, and one that it may overwrite.
  for (int step = 0; step < std::ssize(order); ++step) {
    const auto use = [&](int buffer, bool is_new) {
      int& copy = last_copies[buffer];
      if (is_new) {
        copies.push_back({buffer, copy, {step, step}});
        copy = static_cast<int>(copies.size()) - 1;
      }
      copies[copy].steps.end = step + 1;
      accesses.push_back({step, copy});
    };
    const Action action = order[step];
    blocks.push_back(
        {action.kind == Action::Kind::run ? workload.tasks[action.index].scratch_bytes : 0, {step, step + 1}});
    if (action.kind != Action::Kind::run) {
      use(action.index, action.kind == Action::Kind::restore);
      continue;
    }
    const Task& task = workload.tasks[action.index];
    for (const int buffer : task.reads) use(buffer, false);
    for (const int buffer : task.writes)
      use(buffer, last_copies[buffer] < 0 || workload.writers[buffer] != Workload::kSeveral);
    for (const int buffer : task.overwritable) takeovers.emplace_back(last_copies[task.writes[0]], last_copies[buffer]);
  }
  auto takeover = takeovers.begin();
  for (int i = 0; i < std::ssize(copies); ++i) {
    Copy& copy = copies[i];
    for (; takeover != takeovers.end() && takeover->first == i; ++takeover) {
      const Copy& source = copies[takeover->second];
      if (copy.block < 0 && source.steps.end == copy.steps.begin + 1) copy.block = source.block;
    }
    if (copy.block < 0) {
      copy.block = static_cast<int>(blocks.size());
      blocks.push_back({workload.bytes[copy.buffer], copy.steps});
    }
    blocks[copy.block].steps.end = copy.steps.end;
  }
}

}  // namespace dunnock
