// Sessions and trainers under a memory budget, and with a cache.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/write_file.h"
#include "dunnock/dunnock.hpp"
#include "eval/known.h"
#include "eval/parts.h"
#include "ops/gradients.h"
#include "passes/passes.h"
#include "support/sample.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

int64_t smallest_budget(const std::function<void(int64_t)>& work) {
  const std::string message = error_from([&] { work(1); });
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "the smallest that works is ", message);
  return std::atoll(message.c_str() + message.rfind(" is ") + 4);
}

// The folder of the tests is on storage, where the system's temporary one may not be.
class Budget : public testing::Test {
 protected:
  Budget() { fs::create_directory(folder); }
  ~Budget() override { fs::remove_all(folder); }

  // Its skip connections and its weights are large enough to go to storage.
  static Model model() {
    Sample s;
    Builder builder;
    Value x = builder.input("x", {32, 64});
    Values skips;
    for (int i = 0; i < 4; ++i)
      x = skips.emplace_back(tanh(dense(x, builder.constant(s.tensor({i == 3 ? 64 : 1024, x.dim(-1)}, 0.05f)))));
    builder.output("y", x);
    builder.output("z", softmax(reduce_sum(x, {1}) * skips[0]) * skips[1] + skips[2]);
    return builder.model();
  }

  Sample s;
  fs::path folder = fs::absolute(text("budget_test_{}", getpid()));
};

TEST_F(Budget, ASessionRunsInTheSmallestOneThatItNames) {
  const Model built = model();
  const Tensor x = s.tensor({32, 64});
  const auto open = [&](int64_t budget) { return Session(built, {.memory_budget = budget, .swap_dir = folder}); };
  const int64_t least = smallest_budget(open);
  EXPECT_ERROR(open(least - 1), "the memory budget is too small");
  const Session session = open(least);
  const MemoryReport memory = session.inspect({&x.type(), 1}).memory;
  EXPECT_LE(memory.total, least);
  EXPECT_GT(memory.streamed, 0);
  const std::vector<Tensor> expected = Session(built).run({x});
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> found = session.run({x});
    for (size_t i = 0; i < found.size(); ++i) expect_close(found[i], expected[i]);
  }
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Budget, ADamagedCacheIsMended) {
  const Tensor x = s.tensor({32, 64});
  const auto run = [&](std::optional<int64_t> budget) {
    return Session(model(), {.memory_budget = budget, .cache_dir = folder}).run({x})[1];
  };
  const Tensor expected = run(std::nullopt);
  for (const std::optional<int64_t> budget : {std::optional<int64_t>(), {1 << 30}, {smallest_budget(run)}}) {
    run(budget);
    for (const fs::directory_entry& pack : fs::directory_iterator(folder))
      std::fstream(pack.path()).seekp(static_cast<int64_t>(pack.file_size() / 3)) << "damage";
    for (int start = 0; start < 2; ++start) expect_close(run(budget), expected);
  }
}

TEST(Masks, ABitStandsForAClampsResult) {
  for_seeds(12, [](Sample& s) {
    const Shape shape = {s.pick(1, 5), s.pick(1, 700)};
    const Tensor y = s.tensor(shape);
    y.values<float>()[0] = s.one_of({NAN, 0.0f, 0.5f});
    const ActivationAttributes clamp = {ActivationKind::clamp, 0, s.one_of({0.5, HUGE_VAL})};
    const Value result = s.input(y);
    s.output(reduce_sum(abs(s.input(shape)), {0, 1}));
    s.output(apply<ActivationGradient>(clamp, {s.input(shape), result}));
    const std::vector<Tensor> expected = s.expected();
    ASSERT_TRUE(compact_masks(s.graph));
    expect_close(s.expected()[1], expected[1], 0);
    EXPECT_TRUE(s.check_on_cpu().contains("clamp_mask"));
  });
}

TEST(Parts, APartOfARecipeIsThatSliceOfItsResult) {
  for_seeds(30, [](Sample& s) {
    const Tensor stored = s.tensor({s.pick(4, 9), s.pick(4, 9), 3});
    const FileBytes file = FileBytes::copy_of(stored.bytes());
    Value whole = s.graph.add_constant(Constant::in_file(stored.type(), file, file.view()));
    whole = transpose(whole * s.constant({stored.shape()[0], 1, 1}), s.permutation(3));
    whole = cast(reshape(whole, Dims{1} + whole.shape()), DType::f64);
    const auto axis = static_cast<int>(s.pick(1, 3));
    const Range range = {s.pick(0, 1), s.pick(2, whole.dim(axis))};
    const ConstantPtr part = part_of(constant_of(whole), axis, range);
    ASSERT_TRUE(part);
    expect_close(part->get(), constant_of(slice(whole, axis, range.begin, range.size()))->get(), 0);
  });
}

TEST(Parts, RowsAreReadInRunsOfAnyLength) {
  for_seeds(12, [](Sample& s) {
    const Tensor stored = s.tensor({s.pick(150, 400), s.pick(20, 60), 9});
    const std::string path = text("{}rows_{}", testing::TempDir(), Digest::unique().low);
    write_file(path, {{reinterpret_cast<const char*>(stored.data()), stored.bytes().size()}});
    const FileBytes file = FileBytes::map(path);
    std::filesystem::remove(path);
    Value whole = s.graph.add_constant(Constant::in_file(stored.type(), file, file.view()));
    whole = transpose(whole * s.constant({stored.shape()[0], 1, 1}), s.one_of<Dims>({{0, 2, 1}, {0, 2, 1}, {1, 0, 2}}));
    const Tensor expected = constant_of(whole)->get();
    const int64_t row_bytes = expected.type().bytes() / whole.dim(0);
    RowReader reader(constant_of(whole));
    for (Range rows; rows.end < whole.dim(0);) {
      rows.begin = std::max<int64_t>(rows.end - s.one_of({0, 0, 3}), 0);
      rows.end = std::min(rows.end + s.pick(1, 90), whole.dim(0));
      ASSERT_EQ(std::memcmp(reader.rows(rows), expected.data() + rows.begin * row_bytes, rows.size() * row_bytes), 0);
    }
  });
}

TEST(Parts, ALargeLayerIsSplitByItsFilters) {
  Sample s;
  s.output(dense(s.input({3, 20}), s.weights({200, 20}), s.constant({200})));
  const Tensor expected = s.expected()[0];
  optimize(s.graph);
  ASSERT_TRUE(split_large_layers(s.graph, 6000, 6000));
  expect_close(s.expected()[0], expected, 0);
  EXPECT_EQ(std::ranges::count(s.optimized_ops(), "matmul"), 3);
}

}  // namespace
}  // namespace dunnock
