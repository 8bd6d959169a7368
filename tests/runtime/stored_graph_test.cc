#include "runtime/stored_graph.h"

#include "passes/passes.h"
#include "support/networks.h"

namespace dunnock {
namespace {

struct NoFiles final : ModelFiles {
  std::map<std::string, ConstantPtr> stored_tensors() const override { return {}; }
};

TEST(StoredGraphs, ComeBackAsTheyWere) {
  for_seeds(40, [](Sample& s) {
    add_random_network(s);
    optimize(s.graph);
    const std::string stored = store_graph(s.graph, {false, {{3, 1}}}, NoFiles()).value_or("");
    ASSERT_FALSE(stored.empty());
    Graph restored;
    const StageNotes notes = restore_graph(stored, NoFiles(), restored);
    EXPECT_FALSE(notes.is_last);
    EXPECT_EQ(notes.kept.at(0).node, 3);
    const auto identity = [](const Node* node) { return node->op().identity(); };
    EXPECT_TRUE(std::ranges::equal(s.graph.topological_order(), restored.topological_order(), {}, identity, identity));
    // That covers the edges, and the recipes and elements of the constants.
    EXPECT_TRUE(store_graph(restored, notes, NoFiles()) == stored);
  });
}

}  // namespace
}  // namespace dunnock
