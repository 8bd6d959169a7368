// Packing, and the orders that save memory, on made-up workloads.
#include "plan/arrangement.h"

#include "plan/plan_notes.h"
#include "support/sample.h"

namespace dunnock {
namespace {

void expect_no_overlap(const std::vector<ArenaBuffer>& buffers, int64_t size) {
  for (const ArenaBuffer& a : buffers) {
    ASSERT_TRUE(a.offset % 64 == 0 && a.offset >= 0 && a.offset + a.bytes <= size);
    for (const ArenaBuffer& b : buffers) {
      const bool meet = &a != &b && a.steps.begin < b.steps.end && b.steps.begin < a.steps.end;
      ASSERT_FALSE(meet && std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes));
    }
  }
}

TEST(Offsets, LiveBuffersNeverOverlap) {
  for_seeds(30, [](Sample& s) {
    std::vector<ArenaBuffer> buffers(s.pick(1, 100));
    for (ArenaBuffer& buffer : buffers) {
      const int64_t first = s.pick(0, 150);
      buffer = {s.chance(30) ? s.pick(0, 100) : s.pick(0, 200000), {first, first + s.pick(1, 70)}};
    }
    const int64_t size = pack_offsets(buffers);
    EXPECT_GE(size, std::ranges::max(live_bytes(buffers)));
    expect_no_overlap(buffers, size);
  });
}

TEST(Offsets, AChainNeedsTwoBuffers) {
  std::vector<ArenaBuffer> buffers;
  for (int64_t step = 0; step < 100; ++step) buffers.push_back({640, {step, step + 2}});
  EXPECT_EQ(pack_offsets(buffers), 1280);
}

TEST(Offsets, ARectangleThatWasCutUpFitsAgain) {
  for_seeds(10, [](Sample& s) {
    constexpr int64_t kCapacity = 1 << 16;
    std::vector<ArenaBuffer> pieces = {{kCapacity, {0, 64}}};
    while (pieces.size() < 40) {
      ArenaBuffer& piece = pieces[s.pick(0, std::ssize(pieces) - 1)];
      ArenaBuffer rest = piece;
      if (piece.steps.size() < 2 || piece.bytes < 128) continue;
      if (s.chance(50)) {
        rest.steps.begin = piece.steps.end = s.pick(piece.steps.begin + 1, piece.steps.end - 1);
      } else {
        piece.bytes = 64 * s.pick(1, piece.bytes / 64 - 1);
        rest.bytes -= piece.bytes;
      }
      pieces.push_back(rest);
    }
    EXPECT_EQ(pack_offsets(pieces, kCapacity), kCapacity);
    expect_no_overlap(pieces, kCapacity);
  });
}

// Each task mostly reads what was written last. Some are not repeatable, and some add to an earlier buffer.
Workload random_workload(Sample& s) {
  Workload w;
  for (int i = 0, count = static_cast<int>(s.pick(2, 40)); i < count; ++i) {
    Task task = {.scratch_bytes = s.one_of({0, 0, 5000}), .seconds = 1e-5 * static_cast<double>(s.pick(1, 30))};
    const int64_t known = std::ssize(w.bytes);
    for (int64_t reads = known > 0 ? s.pick(1, 3) : 0; reads > 0; --reads) {
      const auto buffer = static_cast<int>(s.pick(s.chance(60) ? std::max<int64_t>(known - 2, 0) : 0, known - 1));
      if (!std::ranges::contains(task.reads, buffer)) task.reads.push_back(buffer);
    }
    const bool adds = known > 0 && s.chance(8);
    if (adds) w.writers[task.writes.emplace_back(s.pick(0, known - 1))] = Workload::kSeveral;
    for (int64_t results = adds ? 0 : s.one_of({1, 1, 1, 2}); results > 0; --results) {
      task.writes.push_back(static_cast<int>(w.bytes.size()));
      w.bytes.push_back(s.one_of({64, 1 << 16, 1 << 17, 1 << 17, 300000}));
      w.writers.push_back(i);
    }
    if (!adds && known > 0 && w.bytes[task.reads[0]] == w.bytes[task.writes[0]]) task.overwritable = {task.reads[0]};
    task.is_repeatable = i + 1 < count && s.chance(85);
    w.tasks.push_back(task);
  }
  for (int i = 0; i < std::ssize(w.tasks); ++i) {
    Task& task = w.tasks[i];
    const auto is_shared = [&](int buffer) { return w.writers[buffer] == Workload::kSeveral; };
    // A buffer that grows is read only by tasks that stay where they are.
    task.is_repeatable &= std::ranges::none_of(task.writes, is_shared) && std::ranges::none_of(task.reads, is_shared);
    if (is_shared(task.writes[0])) task.overwritable.clear();
  }
  for (int i = 0; i < std::ssize(w.tasks); ++i) {
    const auto later = static_cast<int>(s.pick(i, std::ssize(w.tasks) - 1));
    if (later > i && !w.tasks[later].is_repeatable) w.tasks[i].expires_with = {later};
  }
  return w;
}

// Follows symbolic contents through an arena. Returns what the tasks that cannot be repeated have read.
std::vector<Digest> simulate(const Workload& w, const Arrangement& arrangement) {
  const Lifetimes lifetimes(w, arrangement.order);
  std::vector<ArenaBuffer> blocks = lifetimes.blocks;
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i].offset = arrangement.offsets[i];
  expect_no_overlap(blocks, arrangement.bytes);
  std::vector<Digest> in_block(blocks.size());
  std::vector<Digest> saved(w.bytes.size());
  std::vector<int> block_of(w.bytes.size(), -1);
  std::vector<bool> has_run(w.tasks.size());
  std::vector<Digest> seen;
  auto copy = lifetimes.copies.begin();
  for (int step = 0; step < std::ssize(arrangement.order); ++step) {
    const Action action = arrangement.order[step];
    const bool runs = action.kind == Action::Kind::run;
    const auto read = [&](int buffer) {
      EXPECT_GT(blocks.at(block_of[buffer]).steps.end, step);
      return in_block[block_of[buffer]];
    };
    Digest content = Digest{}.then(action.index);
    for (const int buffer : runs ? w.tasks[action.index].reads : std::vector<int>())
      content = content.then(read(buffer));
    for (const int task : runs ? w.tasks[action.index].expires_with : std::vector<int>()) EXPECT_FALSE(has_run[task]);
    if (action.kind == Action::Kind::save) saved[action.index] = read(action.index);
    for (; copy != lifetimes.copies.end() && copy->steps.begin == step; ++copy)
      in_block[block_of[copy->buffer] = copy->block] = {};
    if (action.kind == Action::Kind::restore) in_block[block_of[action.index]] = saved[action.index];
    if (!runs) continue;
    for (const int buffer : w.tasks[action.index].writes)
      in_block[block_of[buffer]] = content.then(buffer, read(buffer));
    if (!w.tasks[action.index].is_repeatable) seen.push_back(content);
    has_run[action.index] = true;
  }
  return seen;
}

TEST(Arrangements, EveryMeansKeepsWhatEachTaskReads) {
  int64_t sizes[4] = {};
  for_seeds(40, [&](Sample& s) {
    const Workload workload = random_workload(s);
    const std::vector<Digest> expected = simulate(workload, Arrangement::plain(workload));
    PlanNotes notes;
    for (const Means means : {Means::reorder, Means::recompute, Means::recompute_and_swap, Means::swap}) {
      const Arrangement least = Arrangement::find(workload, means, 0, notes);
      EXPECT_EQ(simulate(workload, least), expected);
      sizes[static_cast<int>(means)] += least.bytes;
      const int64_t limit = least.bytes + s.pick(0, least.bytes / 2);
      const Arrangement fitted = Arrangement::find(workload, means, limit, notes);
      EXPECT_TRUE(fitted.bytes > limit || simulate(workload, fitted) == expected);
    }
  });
  EXPECT_GT(sizes[0], sizes[1]);
  EXPECT_GT(sizes[1], sizes[3]);
}

// A forward chain, and a backward one that reads each of its results.
Workload chain(int layers) {
  Workload w;
  for (int i = 0; i < 2 * layers; ++i) {
    w.tasks.push_back({{}, {i}, {}, 0, 1e-4, i + 1 < 2 * layers});
    if (i > 0) w.tasks[i].reads = {i - 1};
    if (i > layers) w.tasks[i].reads.push_back(2 * layers - 1 - i);
    w.bytes.push_back(1 << 20);
    w.writers.push_back(i);
  }
  return w;
}

TEST(Arrangements, AChainNeedsOnlyAFewCheckpoints) {
  PlanNotes notes;
  const Workload workload = chain(36);
  const Arrangement found = Arrangement::find(workload, Means::recompute, 14 << 20, notes);
  EXPECT_LE(found.bytes, 14 << 20);
  EXPECT_LE(found.order.size(), 3 * 36);
  EXPECT_EQ(Arrangement::find(workload, Means::swap, 0, notes).bytes, 3 << 20);
}

TEST(Arrangements, ABranchIsFinishedBeforeTheNextBegins) {
  const Workload workload = {{{{}, {0}, {}, 0, 1, true},
                              {{}, {1}, {}, 0, 1, true},
                              {{0}, {2}, {}, 0, 1, true},
                              {{1}, {3}, {}, 0, 1, true},
                              {{2, 3}, {}}},
                             {6400, 6400, 64, 64},
                             {0, 1, 2, 3}};
  PlanNotes notes;
  const Arrangement found = Arrangement::find(workload, Means::reorder, 0, notes);
  EXPECT_EQ(found.bytes, 6400 + 128);
  EXPECT_EQ(found.order.size(), 5);
}

}  // namespace
}  // namespace dunnock
