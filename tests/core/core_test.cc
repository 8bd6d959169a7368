#include <atomic>
#include <thread>

#include "core/axes.h"
#include "core/element.h"
#include "core/integer.h"
#include "core/team.h"
#include "support/sample.h"

namespace dunnock {
namespace {

TEST(Half, EveryValueSurvivesARoundTrip) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto half = static_cast<float>(Half{static_cast<uint16_t>(bits)});
    const auto brain = static_cast<float>(BFloat16{static_cast<uint16_t>(bits)});
    ASSERT_TRUE(std::isnan(half) || Half::from(half).bits == bits) << bits;
    ASSERT_TRUE(std::isnan(brain) || BFloat16::from(brain).bits == bits) << bits;
  }
}

TEST(Half, RoundsToNearestEvenAndOverflowsToInfinity) {
  EXPECT_EQ(Half::from(1).bits, 0x3c00);
  EXPECT_EQ(Half::from(2049).bits, Half::from(2048).bits);
  EXPECT_EQ(Half::from(2051).bits, Half::from(2052).bits);
  EXPECT_EQ(Half::from(65519).bits, 0x7bff);
  EXPECT_EQ(Half::from(65520).bits, 0x7c00);
  EXPECT_EQ(Half::from(0x1p-24).bits, 1);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half::from(NAN))));
}

TEST(Convert, FloatsOutOfRangeAreDefined) {
  EXPECT_EQ(convert<int32_t>(-2.9f), -2);
  EXPECT_EQ(convert<int64_t>(NAN), 0);
  EXPECT_EQ(convert<int64_t>(1e30), INT64_MAX);
}

TEST(Shapes, BroadcastLikeNumPy) {
  EXPECT_EQ(broadcast_shapes({2, 3, 4}, {1, 1, 3, 4}), (Shape{1, 2, 3, 4}));
  EXPECT_EQ(broadcast_shapes({0, 1}, {1, 5}), (Shape{0, 5}));
  EXPECT_ERROR(broadcast_shapes({2, 3}, {4}), "[2,3] and [4] do not broadcast");
}

TEST(Tensors, AbsurdSizesAreRefusedBeforeAllocation) {
  EXPECT_ERROR(Tensor({DType::f32, {int64_t{1} << 40, int64_t{1} << 40}}), "past the limit");
  EXPECT_ERROR(Tensor({DType::f32, {-1}}), "negative dimension");
  EXPECT_ERROR(Tensor::from<float>({3}, {1, 2}), "takes 12 bytes");
}

TEST(Shares, CoverTheWholeInOrder) {
  for_seeds(200, [](Sample& s) {
    const int64_t total = s.pick(0, 100);
    const int64_t count = s.pick(1, 7);
    const int64_t unit = s.pick(1, 16);
    int64_t done = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Range share = share_of(total, i, count, unit);
      ASSERT_EQ(share.begin, done);
      ASSERT_TRUE(share.empty() || share.begin % unit == 0);
      done = share.end;
    }
    EXPECT_EQ(done, total);
  });
}

int64_t sum_of_tasks(int threads, int rounds) {
  Team team(threads);
  std::atomic<int64_t> total = 0;
  for (int round = 0; round < rounds; ++round) team.run(threads, [&](int task) { total += task + 1; });
  return total;
}

TEST(Team, RunsEachTaskOnceWhoeverHoldsThePool) {
  std::vector<std::jthread> callers;
  for (int i = 0; i < 3; ++i) callers.emplace_back([] { EXPECT_EQ(sum_of_tasks(4, 500), 5000); });
}

TEST(Team, WorksAfterItsWorkersHaveSlept) {
  EXPECT_EQ(sum_of_tasks(2, 1), 3);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_EQ(sum_of_tasks(2, 100), 300);
}

TEST(Team, BorrowsThePoolBetweenTasksButNotWithinOne) {
  Team outer(3);
  EXPECT_EQ(Team(2).size(), 2);
  EXPECT_EQ(sum_of_tasks(3, 10), 60);
  std::jthread([] { EXPECT_EQ(Team(2).size(), 1); }).join();
  outer.run(3, [](int) { EXPECT_EQ(Team(2).size(), 1); });
}

TEST(Team, ASideTaskHoldsThePoolUntilItHasStopped) {
  int runs = 0;
  {
    const SideTask task([&](const std::atomic<bool>& stop) {
      while (!stop) std::this_thread::yield();
      ++runs;
    });
    EXPECT_EQ(sum_of_tasks(2, 10), 30);
  }
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(Team(2).size(), 2);
}

}  // namespace
}  // namespace dunnock
